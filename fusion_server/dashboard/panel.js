// The lists beside the map.

import { element, setText } from "./dom.js";

const MAX_ROWS = 50;

function dot(scene, camera) {
  const node = element("span", { className: "dot", title: camera });
  node.style.background = scene.colours.get(camera);
  return node;
}

export function showNodes(scene, nodes) {
  const rows = nodes.map((node) => {
    const delay = node.delay === null ? "no frames" : `${Math.max(0, Math.round(1000 * node.delay))} ms delay`;
    const title = node.clock_offset === null ? "" : `Clock offset ${node.clock_offset.toFixed(3)} s. Runtime: ${node.runtime}.`;
    return element(
      "li",
      { className: node.state, title },
      dot(scene, node.camera),
      element("span", { className: "name" }, node.camera),
      element("span", { className: "rate" }, `${node.rate.toFixed(1)} fps`),
      element("span", { className: "delay" }, node.state === "live" ? delay : node.state),
      ...node.warnings.map((warning) => element("p", { className: "warning" }, warning)),
    );
  });
  document.getElementById("nodes").replaceChildren(...rows);
  setText("camera-count", `${nodes.filter((node) => node.state === "live").length} of ${nodes.length} live`);
}

export function showTracks(scene) {
  const { focus, tracks } = scene;
  const rows = tracks.slice(0, MAX_ROWS).map((track) => {
    const cells = [track.label, `${track.x.toFixed(2)}, ${track.y.toFixed(2)}`, track.speed.toFixed(1), `±${(100 * track.long).toFixed(1)}`];
    const row = element(
      "tr",
      { className: track === focus ? "focus" : "", title: `Id ${track.id}`, onpointerdown: () => (scene.focusId = track.id) },
      ...cells.map((cell) => element("td", {}, cell)),
      element("td", {}, ...[...track.cameras].sort().map((camera) => dot(scene, camera))),
    );
    row.dataset.id = track.id;
    return row;
  });
  document.getElementById("tracks").replaceChildren(...rows);
  document.getElementById("no-tracks").hidden = tracks.length > 0;
  setText("track-count", tracks.length > MAX_ROWS ? `${MAX_ROWS} of ${tracks.length}` : tracks.length);
  setText("focus-name", focus ? `${focus.label}, 95% ellipses` : "");
}
