"use strict";

const byId = (id) => document.getElementById(id);

/** Show a rectangle {left, top, width, height} of a scene, and tell its shapes how large a pixel now is. */
function lookAt(svg, view) {
  svg.setAttribute("viewBox", `${view.left} ${view.top} ${view.width} ${view.height}`);
  const box = svg.getBoundingClientRect();
  if (!box.width) return;
  const pixel = Math.max(view.width / box.width, view.height / box.height);
  if (svg.pixel === pixel) return;
  svg.pixel = pixel;
  svg.style.setProperty("--pixel", pixel);
  svg.style.setProperty("--labels", scene.letter / pixel >= 7 ? "visible" : "hidden");
  svg.classList.toggle("far", pixel > 0.6);
}

/** The rectangle of this size whose middle is nearest to a point, within the scene. */
function viewAround(row, column, height, width) {
  const whole = scene.view;
  const fit = (middle, size, start, length) => Math.max(start, Math.min(middle - size / 2, start + length - size));
  [height, width] = [Math.min(height, whole.height), Math.min(width, whole.width)];
  return { top: fit(row, height, whole.top, whole.height), left: fit(column, width, whole.left, whole.width), height, width };
}

const scene = JSON.parse(byId("scene-data")?.textContent ?? "null");

function setUpMap() {
  const svg = byId("plan-map");
  const most = Math.max(4, scene.view.width / scene.span, scene.view.height / scene.span);
  let zoom = 1;
  let view = scene.view;

  function go(row, column, wanted) {
    zoom = Math.max(1, Math.min(wanted, most));
    const side = Math.max(scene.view.width, scene.view.height) / zoom;
    const box = svg.getBoundingClientRect();
    const longest = Math.max(box.width, box.height);
    view = zoom === 1 ? scene.view : viewAround(row, column, (side * box.height) / longest, (side * box.width) / longest);
    svg.classList.toggle("zoomed", zoom > 1);
    lookAt(svg, view);
  }
  const shift = (down, right, wanted) => go(view.top + view.height / 2 + down, view.left + view.width / 2 + right, wanted);

  byId("zoom-in").onclick = () => shift(0, 0, zoom * 2);
  byId("zoom-out").onclick = () => shift(0, 0, zoom / 2);
  byId("zoom-whole").onclick = () => shift(0, 0, 1);
  addEventListener("beforeprint", byId("zoom-whole").onclick);
  svg.ondblclick = (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
    go(point.y, point.x, zoom * 2);
  };
  svg.onpointermove = (event) => {
    if (event.buttons === 1) shift(-event.movementY * svg.pixel, -event.movementX * svg.pixel, zoom);
  };
  for (const link of document.querySelectorAll("a[data-row]")) {
    link.onclick = () => go(Number(link.dataset.row), Number(link.dataset.column), Math.max(2, most / 4));
  }
  new ResizeObserver(() => lookAt(svg, view)).observe(svg);
}

function setUpChains() {
  const choice = byId("chain-room");
  const chains = document.querySelectorAll(".chain");
  choice.onchange = () => chains.forEach((chain, index) => (chain.hidden = index !== choice.selectedIndex));
  choice.onchange();
}

/** The run folder may have been moved or sent since the page was written. The page lies in it, so it knows where. */
function nameOwnFolder() {
  if (location.protocol !== "file:" || !location.pathname.endsWith("/report.html")) return;
  const folder = decodeURIComponent(location.pathname).slice(0, -"/report.html".length);
  const quote = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  for (const path of document.querySelectorAll("[data-in-folder]")) path.textContent = quote(folder + path.dataset.inFolder);
}

window.onbeforeprint = () => document.querySelectorAll("details").forEach((details) => (details.open = true));
if (scene) setUpMap();
if (byId("chain-room")) setUpChains();
nameOwnFolder();
