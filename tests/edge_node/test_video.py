import cv2
import numpy as np
import pytest

from common.errors import UserError
from edge_node.sources.video import VideoFile, shrink


@pytest.fixture
def clip(tmp_path):
    """Five frames at 10 fps, each as bright as 40 times its number."""
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for number in range(5):
        writer.write(np.full((48, 64, 3), 40 * number, np.uint8))
    writer.release()
    return tmp_path / "a.avi"


def times(video, *span):
    return {round(image.mean() / 40): time for time, image in video.frames(*span)}


def test_the_times_file_overrides_fps_which_overrides_the_container(clip):
    assert times(VideoFile(clip)) == pytest.approx({0: 0, 1: 0.1, 2: 0.2, 3: 0.3, 4: 0.4})
    assert times(VideoFile(clip, fps=4), 0.25, 0.75) == {1: 0.25, 2: 0.5, 3: 0.75}
    clip.with_suffix(".times.csv").write_text("frame,time\n4,109\n0,100\n1,100.5\n2,103\n3,104\n")
    assert times(VideoFile(clip, fps=4)) == {0: 100, 1: 100.5, 2: 103, 3: 104, 4: 109}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,1\n1,2\n", "no time for frame 2"),
        ("1,1\n2,2\n", "no time for frame 0"),
        ("0,1.8E+09\n1,1.8E+09\n", "line 3: .*were digits lost"),
        ("0,1798000000044\n", "line 2: time is too large for seconds"),
        ("", "no rows"),
    ],
)
def test_a_times_file_that_does_not_fit_is_refused(clip, rows, message):
    clip.with_suffix(".times.csv").write_text("frame,time\n" + rows)
    with pytest.raises(UserError, match=message):
        times(VideoFile(clip))


def test_a_file_that_is_no_video_is_refused(tmp_path):
    with pytest.raises(UserError, match="no such file"):
        VideoFile(tmp_path / "a.mp4")
    (tmp_path / "a.mp4").write_text("words")
    with pytest.raises(UserError, match="no frame can be decoded"):
        VideoFile(tmp_path / "a.mp4")


def test_shrinking_in_halves_equals_one_step():
    image = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
    assert (
        cv2.absdiff(shrink(image, (480, 270)), cv2.resize(image, (480, 270), interpolation=cv2.INTER_AREA)).max() <= 1
    )
