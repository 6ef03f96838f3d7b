const STEPS_A_SECOND = 12;

function svgElement(name, attributes) {
  const element = document.createElementNS(byId("stage").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function setUpPlayer({ replays, looks, sight, size }) {
  const [stage, slider, play, follow, speed] = ["stage", "position", "play", "follow", "speed"].map(byId);
  const tabs = [...document.querySelectorAll("[data-replay]")];
  let replay = null;
  let timer = null;

  function draw() {
    const index = slider.valueAsNumber;
    const frame = replay.frames[index];
    const [row, column] = frame.agent;
    const view = follow.checked ? viewAround(row, column, sight * 0.75, sight) : scene.view;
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
    for (const [key, value] of Object.entries({ cx: column, cy: row, r: harmed ? 1.6 * scale : 0 })) {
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
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", index === number));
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
  tabs.forEach((tab, index) => (tab.onclick = () => choose(index)));
  choose(0);
  new ResizeObserver(draw).observe(stage);
}

if (byId("player-data")) setUpPlayer(JSON.parse(byId("player-data").textContent));
