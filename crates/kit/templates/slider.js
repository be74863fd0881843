// Moves a dot along every timed series. A track is a list of [time, x, y] in its figure's coordinates.
const PLAY_MILLISECONDS = 12000;
const [slider, button, clock] = ["time", "play", "clock"].map((id) => document.getElementById(id));
const [start, end] = [Number(slider.min), Number(slider.max)];

const tracks = [...document.querySelectorAll("[data-track]")].map((group) => {
  const frame = group.ownerSVGElement.querySelector("[clip-path]");
  if (frame) group.setAttribute("clip-path", frame.getAttribute("clip-path"));
  group.innerHTML =
    '<polyline fill="none" stroke="currentColor" stroke-width="2.2"/><circle r="5" fill="currentColor" stroke="#fff"/>';
  return { stops: JSON.parse(group.dataset.track), trail: group.firstChild, dot: group.lastChild };
});

function show(time) {
  clock.textContent = `t = ${Number(time.toPrecision(3))}`;
  for (const { stops, trail, dot } of tracks) {
    const passed = stops.filter(([t]) => t <= time);
    dot.style.display = passed.length ? "" : "none";
    trail.setAttribute("points", "");
    if (!passed.length) continue;
    const [last, next = last] = stops.slice(passed.length - 1);
    const share = next[0] > last[0] ? (time - last[0]) / (next[0] - last[0]) : 0;
    const now = last.map((value, i) => value + share * (next[i] - value));
    trail.setAttribute("points", [...passed, now].map(([, x, y]) => `${x},${y}`).join(" "));
    dot.setAttribute("cx", now[1]);
    dot.setAttribute("cy", now[2]);
  }
}

let animation = null;

function pause() {
  cancelAnimationFrame(animation);
  animation = null;
  button.textContent = "Play";
}

function play() {
  const done = (slider.valueAsNumber - start) / (end - start);
  const began = performance.now() - (done < 0.999 ? done : 0) * PLAY_MILLISECONDS;
  const advance = () => {
    const share = Math.min(1, (performance.now() - began) / PLAY_MILLISECONDS);
    slider.value = start + share * (end - start);
    show(slider.valueAsNumber);
    if (share < 1) animation = requestAnimationFrame(advance);
    else pause();
  };
  button.textContent = "Pause";
  advance();
}

button.addEventListener("click", () => (animation === null ? play() : pause()));
slider.addEventListener("input", () => {
  pause();
  show(slider.valueAsNumber);
});
show(end);
