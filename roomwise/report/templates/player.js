const STEPS_A_SECOND = 12;
const LEAD_IN = 36; // frames before a failure, when a link leads to it
const PIXELS_A_SPRITE = 16; // at least, in a view that follows the agent

function svgElement(name, attributes) {
  const element = document.createElementNS(byId("stage").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function setUpPlayer({ replays, looks, sight, size }) {
  const [stage, slider, play, follow, speed, choice] = ["stage", "position", "play", "follow", "speed", "episode"].map(byId);
  let replay = null;
  let timer = null;

  function draw() {
    const index = slider.valueAsNumber;
    const frame = replay.frames[index];
    const [row, column] = frame.agent;
    const width = Math.min(sight, (size * stage.clientWidth) / PIXELS_A_SPRITE || sight);
    const view = follow.checked ? viewAround(row, column, width * 0.75, width) : scene.view;
    stage.style.aspectRatio = `${view.width} / ${view.height}`;
    lookAt(stage, view);
    const scale = Math.max(size, 8 * stage.pixel);
    const sprites = frame.sprites.map(([kind, y, x]) => {
      const grown = looks[kind].agent ? scale : size;
      return svgElement("use", { href: `#sprite-${kind}`, transform: `translate(${x} ${y}) scale(${grown})` });
    });
    byId("sprites").replaceChildren(...sprites);
    // A lost life may put the agent back, which is no step to draw.
    const past = replay.frames.slice(0, index + 1);
    const moves = past.map(({ agent }, at) => `${at && past[at - 1].event !== "hit" ? "L" : "M"}${agent[1]} ${agent[0]}`);
    byId("trail").setAttribute("d", moves.join(""));
    const harmed = ["hit", "timeout"].includes(frame.event) || (index === replay.frames.length - 1 && !replay.success);
    for (const [key, value] of Object.entries({ cx: column, cy: row, r: harmed ? 2 * scale : 0 })) {
      byId("burst").setAttribute(key, value);
    }
    if (frame.camera) byId("camera").src = frame.camera;
    byId("clock").textContent = `Step ${frame.step} of ${replay.steps}`;
    byId("moment").textContent = replay.captions[frame.caption];
  }

  function seek(index) {
    slider.value = index;
    draw();
  }

  function pause() {
    clearTimeout(timer);
    timer = null;
    play.textContent = "Play";
  }

  function advance() {
    const index = slider.valueAsNumber;
    if (index === replay.frames.length - 1) return pause();
    const steps = Math.min(replay.frames[index + 1].step - replay.frames[index].step, 4);
    timer = setTimeout(() => (seek(index + 1), advance()), (1000 * steps) / (STEPS_A_SECOND * speed.value));
  }

  function choose(number) {
    pause();
    replay = replays[number];
    choice.selectedIndex = number;
    slider.max = replay.frames.length - 1;
    const marks = replay.frames.flatMap(({ event }, index) => {
      const x = `${(100 * index) / Math.max(1, slider.max)}%`;
      const stroke = event === "door" ? "#98a2b1" : "var(--bad)";
      return event ? [svgElement("line", { x1: x, x2: x, y1: 1, y2: 8, stroke, "stroke-width": 2 })] : [];
    });
    byId("marks").replaceChildren(...marks);
    byId("about").textContent = replay.about;
    seek(0);
  }

  play.onclick = () => {
    if (timer !== null) return pause();
    if (slider.value === slider.max) seek(0);
    play.textContent = "Pause";
    advance();
  };
  byId("back").onclick = () => (pause(), seek(slider.valueAsNumber - 1));
  byId("forward").onclick = () => (pause(), seek(slider.valueAsNumber + 1));
  slider.oninput = () => (pause(), draw());
  follow.onchange = draw;
  choice.onchange = () => choose(choice.selectedIndex);
  for (const link of document.querySelectorAll("a[data-replay]")) {
    link.onclick = () => {
      choose(Number(link.dataset.replay));
      follow.checked = true;
      seek(Math.max(0, slider.max - LEAD_IN));
      play.onclick();
    };
  }
  choose(0);
  new ResizeObserver(draw).observe(stage);
}

if (byId("player-data")) setUpPlayer(JSON.parse(byId("player-data").textContent));
