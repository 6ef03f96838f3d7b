const FOLLOWED_METRES = 12;

function setUpDrive({ trips, extent, radius, colours }) {
  const [stage, slider, play, follow, speed, choice] = ["stage", "time", "play", "follow", "speed", "choice"].map((name) => byId(`drive-${name}`));
  let trip = null;
  let shapes = null;
  let playedAt = null;

  function shape(name, attributes) {
    const element = document.createElementNS(stage.namespaceURI, name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  /** Move a shape to a pose between two recorded ones, and return that pose. */
  function place(element, before, after, share) {
    const [x, y] = [0, 1].map((axis) => before[axis] + share * (after[axis] - before[axis]));
    const turn = (after[2] ?? 0) - (before[2] ?? 0);
    const yaw = (before[2] ?? 0) + share * Math.atan2(Math.sin(turn), Math.cos(turn));
    element.setAttribute("transform", `translate(${x} ${y}) rotate(${(yaw * 180) / Math.PI})`);
    return [x, y];
  }

  function draw() {
    const { seconds, robot, people, vehicles } = trip.recording;
    const now = slider.valueAsNumber;
    const over = now >= seconds.at(-1) - 1e-9;
    const next = over ? seconds.length - 1 : Math.max(1, seconds.findIndex((time) => time > now));
    const share = over ? 1 : (now - seconds[next - 1]) / (seconds[next] - seconds[next - 1]);
    const [x, y] = place(shapes.robot, robot[next - 1], robot[next], share);
    shapes.people.forEach((element, n) => place(element, people[next - 1][n], people[next][n], share));
    shapes.vehicles.forEach((element, n) => place(element, vehicles[next - 1][n], vehicles[next][n], share));
    byId("drive-trail").setAttribute("d", `M${robot.slice(0, next).map((state) => state.slice(0, 2)).join(" ")} ${x},${y}`);
    byId("drive-contact").style.display = over && trip.touched ? "" : "none";
    const [left, bottom, width, height] = extent;
    const tall = (FOLLOWED_METRES * stage.clientHeight) / stage.clientWidth || FOLLOWED_METRES;
    const view = follow.checked ? [x - FOLLOWED_METRES / 2, -y - tall / 2, FOLLOWED_METRES, tall] : [left, -bottom - height, width, height];
    stage.classList.toggle("near", follow.checked);
    stage.setAttribute("viewBox", view.join(" "));
    const pace = robot[next - 1][3] + share * (robot[next][3] - robot[next - 1][3]);
    byId("drive-clock").textContent = `${now.toFixed(1)} s, ${pace.toFixed(2)} m/s.`;
    byId("drive-caption").textContent = over ? `${trip.caption}.` : "";
    return over;
  }

  function pause() {
    playedAt = null;
    play.textContent = "Play";
  }

  function advance() {
    if (playedAt === null) return;
    const now = performance.now();
    slider.value = slider.valueAsNumber + ((now - playedAt) / 1000) * speed.value;
    playedAt = now;
    if (draw()) pause();
    else requestAnimationFrame(advance);
  }

  function choose(number) {
    pause();
    trip = trips[number];
    choice.selectedIndex = number;
    const { seconds, radii, attentive, sizes } = trip.recording;
    shapes = {
      vehicles: sizes.map(([length, width]) => shape("rect", { x: -length / 2, y: -width / 2, width: length, height: width, fill: colours.vehicle, stroke: "#1c2430", "stroke-width": 0.03 })),
      people: radii.map((r, n) => shape("circle", { r, fill: attentive[n] ? colours.attentive : colours.inattentive })),
      robot: shape("g", { id: "drive-robot" }),
    };
    shapes.robot.append(shape("circle", { r: radius, fill: colours.robot }), shape("path", { d: `M0 0H${radius}`, stroke: "#fff", "stroke-width": radius / 4 }));
    byId("drive-bodies").replaceChildren(...shapes.vehicles, ...shapes.people, shapes.robot);
    byId("drive-contact").setAttribute("transform", `translate(${trip.spot})`);
    [slider.min, slider.max, slider.value] = [seconds[0], seconds.at(-1), seconds[0]];
    follow.checked = trip.outcome !== "arrived" || (radius * stage.clientWidth) / extent[2] < 3;
    draw();
  }

  play.onclick = () => {
    if (playedAt !== null) return pause();
    if (draw()) slider.value = slider.min;
    play.textContent = "Pause";
    playedAt = performance.now();
    advance();
  };
  slider.oninput = () => (pause(), draw());
  follow.onchange = draw;
  choice.onchange = () => choose(choice.selectedIndex);
  for (const link of document.querySelectorAll("a[data-drive]")) {
    link.onclick = () => (choose(Number(link.dataset.drive)), play.onclick());
  }
  choose(0);
}

if (byId("drive-data")) setUpDrive(JSON.parse(byId("drive-data").textContent));
