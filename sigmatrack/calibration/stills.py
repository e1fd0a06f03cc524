"""A picture from each camera."""

from __future__ import annotations

from pathlib import Path

import cv2

from common.errors import UserError
from common.keys import file_stem
from common.observations import Array
from common.site import Site, load_site
from edge_node.sources.opening import is_live, is_video, open_video


def find_still(site: Site, name: str, folder: Path | None = None) -> Array | None:
    """CAMERA.png or .jpg in the folder, by default the site file's; else the first frame of its video there."""
    for path in sorted((folder or site.path(".")).iterdir()):
        if path.stem == file_stem(name) and path.suffix.lower() in (".png", ".jpg", ".jpeg"):
            if (image := cv2.imread(str(path))) is None:
                raise UserError(f"{path} is not a picture; take it again with `sigmatrack edge snapshot`")
            return image
    site = load_site(folder) if folder and (folder / "site.toml").exists() else site
    config = site.cameras.get(name)
    if (
        config
        and config.source
        and is_video(site, name)
        and not is_live(site, name)
        and site.path(config.source).exists()
    ):
        return next(open_video(site, name).frames())[1]
    return None


def still(site: Site, name: str, folder: Path | None = None) -> Array:
    if (image := find_still(site, name, folder)) is None:
        raise UserError(f"camera {name!r} has no picture; run `sigmatrack edge snapshot`, or give --stills a recording")
    return image


def picture_size(site: Site, name: str, folder: Path | None = None) -> tuple[int, int]:
    """Of the picture in which points were picked: the still's, or without one the site file's."""
    size_px = site.camera(name).size
    image = find_still(site, name, folder) if size_px else still(site, name, folder)
    return (image.shape[1], image.shape[0]) if image is not None else size_px or (0, 0)
