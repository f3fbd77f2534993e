const byId = (id) => document.getElementById(id);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const rowsOf = (operator) => sum(operator.threads.map((thread) => thread.rows));
const whole = (number) => Math.round(number).toLocaleString("en-US");
const compactFormat = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const compact = (number) =>
  number < 1e15 ? compactFormat.format(Math.round(number)) : number.toExponential(1);
const megabytes = (bytes) => `${Number((bytes / 2 ** 20).toFixed(1)).toLocaleString("en-US")} MB`;
const size = (bytes) => {
  if (bytes >= 2 ** 20) return megabytes(bytes);
  return bytes < 2 ** 10 ? `${whole(bytes)} B` : `${whole(bytes / 2 ** 10)} KB`;
};

function duration(milliseconds) {
  if (milliseconds >= 10000) return `${(milliseconds / 1000).toFixed(1)} s`;
  return `${milliseconds >= 100 ? whole(milliseconds) : milliseconds.toFixed(milliseconds < 10 ? 2 : 1)} ms`;
}

// Strings among the children become text nodes, so nothing in a plan is ever read as markup.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The root's branch is grey. None is red, which would look like a warning.
const HUES = [250, 215, 160, 280, 45, 190, 315, 100];
const tint = (branch) => ({ hue: HUES[branch % HUES.length], saturation: branch ? 55 : 4 });

// A press that hardly moves is a click.
function onDrag(element, move, click = () => {}) {
  element.addEventListener("pointerdown", (down) => {
    const listening = new AbortController();
    const options = { signal: listening.signal };
    let last = down;
    let distance = 0;
    addEventListener("pointermove", (event) => {
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      distance += Math.hypot(dx, dy);
      last = event;
      move(dx, dy);
    }, options);
    addEventListener("pointercancel", () => listening.abort(), options);
    addEventListener("pointerup", () => {
      listening.abort();
      if (distance < 4) click(down);
    }, options);
  });
}
