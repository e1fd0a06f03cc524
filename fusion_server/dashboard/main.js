// Connects the page to the server, and redraws it.

import { drawCloseUp, drawMap } from "./map.js";
import { setText } from "./dom.js";
import { showNodes, showTracks } from "./panel.js";
import { Scene } from "./scene.js";
import { View } from "./view.js";

const STALE_MS = 2000;
const RETRY_MS = 1000;
const UNIX_TIME_S = 1e8; // earlier times are seconds from a recording's start

const map = new View(document.getElementById("map"));
const closeUp = new View(document.getElementById("close-up"));
const layers = document.getElementById("layers");
let scene = null;
let heardMs = -Infinity;
let drawing = false;

async function get(name) {
  const response = await fetch(`api/v1/${name}`);
  if (!response.ok) throw new Error(`${name}: ${response.status}`);
  return response.json();
}

function redraw() {
  if (drawing || !scene) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    drawMap(map, scene, layers.elements);
    drawCloseUp(closeUp, scene);
  });
}

async function connect() {
  try {
    scene = new Scene(await get("site"));
  } catch {
    setTimeout(connect, RETRY_MS);
    return;
  }
  setText("site-name", scene.site.name);
  document.title = `${scene.site.name} · Sigmatrack`;
  const address = new URL("api/v1/stream?observations=true&rate=40", location);
  const socket = new WebSocket(address.href.replace(/^http/, "ws"));
  socket.onmessage = ({ data }) => {
    heardMs = performance.now();
    scene.update(JSON.parse(data));
    redraw();
  };
  socket.onclose = () => setTimeout(connect, RETRY_MS);
  refreshNodes();
}

function live() {
  return performance.now() - heardMs < STALE_MS;
}

function refreshNodes() {
  get("nodes").then(({ nodes }) => showNodes(scene, nodes), () => {}); // the header says when the server is away
}

function refreshPanel() {
  document.body.classList.toggle("stale", !live());
  document.getElementById("link").classList.toggle("live", live());
  setText("link", live() ? "Live" : "No data: reconnecting");
  if (scene?.time == null) return;
  setText("clock", scene.time > UNIX_TIME_S ? new Date(1000 * scene.time).toLocaleString() : `${scene.time.toFixed(1)} s`);
  showTracks(scene);
}

map.canvas.onclick = ({ offsetX, offsetY }) => {
  const away = (track) => Math.hypot(map.pixel(track.x, track.y)[0] - offsetX, map.pixel(track.x, track.y)[1] - offsetY);
  if (scene?.tracks.length) scene.focusId = scene.tracks.reduce((a, b) => (away(a) < away(b) ? a : b)).id;
};
layers.onchange = window.onresize = redraw;
setInterval(refreshPanel, 200);
setInterval(() => live() && refreshNodes(), 1000);
connect();
