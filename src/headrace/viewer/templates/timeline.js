// A lane for each task, grouped by branch. It is a canvas, as there can be 100,000 spans.
const STATES = {
  RUNNING: ["#2f9e5b", "Running"],
  RUNNABLE: ["#f0c23c", "Runnable"],
  CXPACKET: ["#e0603a", "CXPACKET", "its consumer's queue is full"],
  CXCONSUMER: ["#c3cad6", "CXCONSUMER", "it waits for rows"],
  HTBUILD: ["#8a63d2", "HTBUILD", "others are building the hash table"],
  CXSYNC_CONSUMER: ["#d96bb0", "CXSYNC_CONSUMER", "others have not reached the barrier"],
  ASYNC_NETWORK_IO: ["#a8322d", "ASYNC_NETWORK_IO", "the client is not reading"],
  PLANNING: ["#7fc4dd", "Planning"],
  COMPILING: ["#3f86c9", "Compiling"],
  OPTIMIZING: ["#274f8f", "Optimizing"],
};
const styleOf = (state) => STATES[state] ?? ["#888", state];
const GUTTER = 96;
const LANES_HEIGHT = 230;
const GROUP_GAP = 4;

function totalsByState(lanes) {
  const totals = new Map();
  for (const [state, start, end] of lanes.flatMap((lane) => lane.spans)) {
    totals.set(state, (totals.get(state) ?? 0) + end - start);
  }
  return totals;
}

class Timeline {
  constructor(onSelect) {
    this.canvas = byId("lanes").querySelector("canvas");
    this.lanes = [];
    onDrag(this.canvas, (dx) => this.show(this.start - dx / this.pixelsPerUnit, this.length), (event) => {
      const lane = this.lanes.findLast((each, number) => this.tops[number] <= event.offsetY);
      if (lane) onSelect(lane);
    });
    this.canvas.addEventListener("wheel", (event) => {
      if (event.offsetX < GUTTER) return; // Over the labels, the wheel scrolls.
      event.preventDefault();
      const [time, factor] = [this.timeAt(event.offsetX), Math.exp(event.deltaY / 400)];
      this.show(time - (time - this.start) * factor, this.length * factor);
    }, { passive: false });
    this.canvas.addEventListener("dblclick", () => this.show(this.first, Infinity));
    new ResizeObserver(() => this.paint()).observe(byId("legend"));
  }

  get pixelsPerUnit() {
    return (this.canvas.clientWidth - GUTTER) / this.length;
  }

  timeAt(x) {
    return this.start + (x - GUTTER) / this.pixelsPerUnit;
  }

  draw({ lanes }) {
    this.lanes = lanes.filter((lane) => lane.spans.length);
    byId("timeline").hidden = !this.lanes.length;
    if (!this.lanes.length) return;
    this.first = Math.min(...this.lanes.map((lane) => lane.spans[0][1]));
    this.last = greatest(this.lanes.map((lane) => lane.spans.at(-1)[2]));
    this.layOut();
    const keys = [...totalsByState(this.lanes).keys()].map((state) => {
      const [colour, name, meaning = ""] = styleOf(state);
      return html("span", { title: meaning }, html("i", { style: `background: ${colour}` }), name);
    });
    byId("legend").replaceChildren(html("h2", {}, "Timeline"), ...keys);
    // Compiling may take far longer than running. Then it starts mostly out of view.
    const start = Math.max(this.first, -this.last / 3);
    this.show(start, this.last - start);
  }

  layOut() {
    const height = Math.min(Math.max(Math.floor(LANES_HEIGHT / this.lanes.length), 2), 14);
    [this.groups, this.tops, this.heights] = [[], [], []];
    let top = 0;
    for (const [branch, lanes] of Map.groupBy(this.lanes, (lane) => lane.branch)) {
      const each = Math.max(height, 12 / lanes.length);
      this.groups.push({ branch, top, height: each * lanes.length });
      lanes.forEach((_, number) => {
        this.tops.push(top + number * each);
        this.heights.push(each > 3 ? each - 1 : each);
      });
      top += each * lanes.length + GROUP_GAP;
    }
    this.height = top;
  }

  show(start, length) {
    const all = this.last - this.first;
    this.length = Math.min(Math.max(length, all / 1e5), all);
    this.start = Math.min(Math.max(start, this.first), this.last - this.length);
    this.paint();
  }

  prepare(canvas, height) {
    canvas.style.height = `${height}px`;
    const ratio = Math.min(devicePixelRatio, 16000 / height);
    [canvas.width, canvas.height] = [this.canvas.clientWidth * ratio, height * ratio];
    const context = canvas.getContext("2d");
    context.scale(ratio, ratio);
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    return context;
  }

  paint() {
    if (!this.lanes.length) return;
    const context = this.prepare(this.canvas, this.height);
    const ink = getComputedStyle(document.body).getPropertyValue("--faint");
    const scale = this.pixelsPerUnit;
    const xOf = (time) => GUTTER + Math.max(time - this.start, 0) * scale;
    this.lanes.forEach((lane, number) => {
      for (const [state, start, end] of lane.spans) {
        context.fillStyle = styleOf(state)[0];
        context.fillRect(xOf(start), this.tops[number], xOf(end) - xOf(start), this.heights[number]);
      }
    });
    for (const { branch, top, height } of this.groups) {
      const { hue, saturation } = tint(branch ?? 0);
      context.fillStyle = `hsl(${hue} ${saturation}% 58%)`;
      context.fillRect(GUTTER - 10, top, 4, height - 1);
      context.fillStyle = ink;
      context.fillText(branchName(branch), 0, top + Math.min(height / 2, 8));
    }
    this.paintAxis(ink, xOf);
  }

  paintAxis(ink, xOf) {
    const context = this.prepare(byId("axis"), 20);
    const least = 90 / this.pixelsPerUnit;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((multiple) => multiple * power).find((each) => each >= least);
    context.fillStyle = ink;
    for (let tick = Math.ceil(this.start / step); tick * step < this.start + this.length; tick++) {
      const x = xOf(tick * step);
      context.fillRect(x, 6, 1, 14);
      context.fillText(`${Number((tick * step).toPrecision(8)).toLocaleString("en-US")} ms`, x + 4, 11);
    }
  }
}

const branchName = (branch) => (branch === null ? "Compiler" : branch ? `Branch ${branch}` : "Coordinator");
