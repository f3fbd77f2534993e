// The operators, with the root at the left and rows flowing towards it, as SQL Server draws them.
const BOX = { width: 162, height: 104, gapX: 22, gapY: 24, line: 16, padding: 8, bars: 26 };
const MARGIN = 16;
const READABLE_SCALE = 0.7;

class Graph {
  constructor(onSelect) {
    this.frame = byId("graph").querySelector("svg");
    this.scene = byId("scene");
    this.onSelect = onSelect;
    onDrag(this.frame, (dx, dy) => this.look(this.x + dx, this.y + dy, this.scale), (event) => {
      const box = event.target.closest(".operator");
      if (box) onSelect(Number(box.dataset.id));
    });
    this.frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      const corner = this.frame.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 400), event.clientX - corner.left, event.clientY - corner.top);
    }, { passive: false });
    byId("zoom-in").onclick = () => this.zoom(1.3);
    byId("zoom-out").onclick = () => this.zoom(1 / 1.3);
    byId("zoom-fit").onclick = () => this.fit();
  }

  look(x, y, scale) {
    Object.assign(this, { x, y, scale });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  zoom(wanted, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const factor = Math.min(Math.max(this.scale * wanted, 0.005), 3) / this.scale;
    this.look(x - (x - this.x) * factor, y - (y - this.y) * factor, this.scale * factor);
  }

  fit() {
    const [width, height] = [this.frame.clientWidth, this.frame.clientHeight];
    const fitting = Math.min((width - 2 * MARGIN) / this.width, (height - 2 * MARGIN) / this.height, 1);
    const scale = Math.max(fitting, 0.005);
    this.look((width - this.width * scale) / 2, (height - this.height * scale) / 2, scale);
  }

  // As near the middle as it can be without leaving part of the frame empty.
  bringIntoView(id) {
    const [place, scale] = [this.places[id], Math.max(this.scale, READABLE_SCALE)];
    const offset = (room, size, middle) => size * scale < room
      ? (room - size * scale) / 2
      : Math.min(Math.max(room / 2 - middle * scale, room - size * scale - MARGIN), MARGIN);
    this.look(
      offset(this.frame.clientWidth, this.width, place.x + BOX.width / 2),
      offset(this.frame.clientHeight, this.height, place.y + BOX.height / 2), scale);
  }

  select(id, reveals) {
    this.boxes.forEach((box, number) => box.classList.toggle("selected", number === id));
    if (reveals) this.bringIntoView(id);
  }

  // A first input stays in its parent's row. Others take the highest row that is free of clashes.
  layOut(operators) {
    const inputs = operators.map(() => []);
    operators.slice(1).forEach((operator) => inputs[operator.parent].push(operator.id));
    const [cells, firstFree, pending] = [[], [], [{ id: 0, column: 0 }]];
    while (pending.length) {
      const { id, column } = pending.pop();
      const chain = [id];
      while (inputs[chain.at(-1)].length) chain.push(inputs[chain.at(-1)][0]);
      const below = id ? cells[operators[id].parent].row + 1 : 0;
      const row = Math.max(below, greatest(chain.map((_, step) => firstFree[column + step] ?? 0)));
      if (id) firstFree[column - 1] = Math.max(firstFree[column - 1], row + 1);
      chain.forEach((member, step) => {
        cells[member] = { column: column + step, row };
        firstFree[column + step] = row + 1;
        for (const other of inputs[member].slice(1).reverse()) {
          pending.push({ id: other, column: column + step + 1 });
        }
      });
    }
    const heights = Array(greatest(cells.map((cell) => cell.row)) + 1).fill(0);
    cells.forEach(({ row }, id) => (heights[row] = Math.max(heights[row], boxHeight(operators[id]))));
    const tops = [0];
    heights.forEach((height) => tops.push(tops.at(-1) + height + BOX.gapY));
    this.places = cells.map(({ column, row }) => ({ x: column * (BOX.width + BOX.gapX), y: tops[row] }));
    this.width = greatest(this.places.map((place) => place.x)) + BOX.width;
    this.height = tops.at(-1) - BOX.gapY;
  }

  draw({ operators, findings }) {
    this.layOut(operators);
    const flagged = new Set(findings.map((finding) => finding.operator));
    const rows = operators.map((each) => (each.threads.length ? rowsOf(each) : each.estimated_rows));
    const most = Math.max(greatest(rows), 1);
    this.scene.replaceChildren();
    for (const operator of operators.slice(1)) {
      this.scene.append(this.edge(operator, 1 + 15 * Math.sqrt(rows[operator.id] / most)));
    }
    for (const link of this.links(operators)) this.scene.append(link);
    this.boxes = operators.map((each) => this.scene.appendChild(this.box(each, flagged.has(each.id))));
    this.shortenTexts();
    this.fit();
    const first = findings.find((finding) => finding.operator !== null);
    this.bringIntoView(first?.operator ?? 0);
  }

  edge(operator, thickness) {
    const [from, to] = [this.places[operator.id], this.places[operator.parent]];
    const y = from.y + BOX.height / 2;
    // A later input enters from below, where the layout leaves room.
    const end = from.y === to.y
      ? `H${to.x + BOX.width}`
      : `H${to.x + BOX.width - 16} q-16 0 -16 -16 V${to.y + BOX.height}`;
    return svg("path", { class: "edge", "stroke-width": thickness, d: `M${from.x} ${y} ${end}` });
  }

  *links(operators) {
    const makers = new Map(operators.flatMap((each) => each.bitmaps.map((name) => [name, each])));
    for (const operator of operators) {
      for (const [number, probe] of operator.probes.entries()) {
        const maker = makers.get(probe.bitmap);
        if (!maker) continue;
        const [from, to] = [this.places[maker.id], this.places[operator.id]];
        const [x, y] = [to.x + BOX.width, to.y + BOX.height + number * BOX.line + 2];
        const [startX, startY] = [from.x + BOX.width / 2, from.y + boxHeight(maker)];
        const d = `M${startX} ${startY} C${startX} ${startY + 70} ${x + 110} ${y - 40} ${x} ${y}`;
        yield svg("path", { class: "link", d });
      }
    }
  }

  box(operator, isFlagged) {
    const { x, y } = this.places[operator.id];
    const { hue, saturation } = tint(operator.branch);
    const line = (kind, top, text) => svg("text", { class: kind, x: BOX.padding, y: top }, text.slice(0, 60));
    const expected = compact(operator.estimated_rows);
    const counts = operator.threads.length
      ? `${compact(rowsOf(operator))} (est. ${expected})`
      : `est. ${expected} rows`;
    const radius = operator.physical === "Parallelism" ? 16 : 5;
    const box = svg("g", {
      class: operator.is_between_nodes ? "operator transfer" : "operator", "data-id": operator.id, tabindex: 0, role: "button",
      transform: `translate(${x} ${y})`, style: `--hue: ${hue}; --saturation: ${saturation}%`,
    },
    svg("rect", { class: "box", width: BOX.width, height: boxHeight(operator), rx: radius }),
    line("name", 21, titleOf(operator)), line("note", 39, subtitleOf(operator)), line("rows", 57, counts),
    ...threadBars(operator.threads),
    ...footnotes(operator).map((text, at) => line("probe", BOX.height + at * BOX.line + 6, text)));
    if (isFlagged) {
      box.append(svg("circle", { class: "flag", cx: BOX.width - 4, cy: 4, r: 9 }),
        svg("text", { class: "mark", x: BOX.width - 4, y: 8 }, "!"));
    }
    box.addEventListener("keydown", (event) => event.key === "Enter" && this.onSelect(operator.id));
    return box;
  }

  // All are measured before any changes, or the browser would lay the page out for each.
  shortenTexts() {
    const room = BOX.width - 2 * BOX.padding;
    const texts = [...this.scene.querySelectorAll("text")].map((t) => [t, t.getComputedTextLength()]);
    for (const [text, width] of texts.filter(([, width]) => width > room)) {
      text.textContent = `${text.textContent.slice(0, text.textContent.length * room / width - 2)}…`;
    }
  }
}

function footnotes({ probes, is_between_nodes, bytes_between_nodes }) {
  if (bytes_between_nodes !== null) return [`${size(bytes_between_nodes)} crossed`];
  return is_between_nodes ? ["between nodes"] : probes.map(probeText);
}

const boxHeight = (operator) => BOX.height + footnotes(operator).length * BOX.line;
const titleOf = (operator) => (operator.physical === "Parallelism" ? operator.logical : operator.physical);

function subtitleOf({ physical, logical, routing, keys, subject, bitmaps, details }) {
  if (physical === "Parallelism") {
    const isOrdered = details.some(([name]) => name === "Order by");
    return [routing && keys ? `${routing} on ${keys}` : routing, isOrdered && "ordered"].filter(Boolean).join(", ");
  }
  return subject || (physical === "Bitmap" ? bitmaps.join(", ") : logical === physical ? "" : logical);
}

function probeText({ bitmap, removed }) {
  const name = bitmap.replace("Opt_", "");
  return removed === null ? `probes ${name}` : `${name} −${compact(removed)}`;
}

function threadBars(threads) {
  const most = Math.max(greatest(threads.map((thread) => thread.rows)), 1);
  const step = Math.min((BOX.width - 2 * BOX.padding) / threads.length, 20);
  return threads.map((thread, number) => {
    const height = Math.max((BOX.bars * thread.rows) / most, 1.5);
    return svg("rect", {
      class: thread.rows ? "bar" : "bar idle", x: BOX.padding + number * step,
      y: BOX.height - 11 - height, width: step * 0.82, height,
    }, svg("title", {}, `${thread.node ? `Cluster node ${thread.node}, t` : "T"}hread ${thread.number}: ${whole(thread.rows)} rows`));
  });
}
