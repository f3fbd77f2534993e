const statements = JSON.parse(byId("plan").textContent);
const graph = new Graph((id) => showOperator(id, false));
const timeline = new Timeline(showLane);
let statement;

const isKnown = (pair) => pair[1] !== null && pair[1] !== undefined && pair[1] !== "";
const ifKnown = (value, format) => (value === null ? null : format(value));

const definitions = (pairs) =>
  html("dl", {}, ...pairs.filter(isKnown).flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]));

function table(headings, rows) {
  const columns = headings.map((_, at) => at).filter((at) => rows.some((row) => row[at] !== null));
  const line = (tag, cells) => html("tr", {}, ...columns.map((at) => html(tag, {}, cells[at] ?? "")));
  return html("table", {}, line("th", headings), ...rows.map((row) => line("td", row)));
}

function showDetails(title, ...parts) {
  byId("details").replaceChildren(html("h3", {}, title), ...parts);
  byId("details").parentElement.scrollTop = 0;
}

function showOperator(id, reveals) {
  const operator = statement.operators[id];
  const { physical, logical, threads } = operator;
  const probes = operator.probes.map(({ bitmap, tested, removed }) => [
    bitmap, tested === null ? "Probed here" : `Removed ${whole(removed)} of ${whole(tested)} rows tested`,
  ]);
  const counters = threads.map((thread) => [
    thread.node ? `${thread.node}` : null, `${thread.number}`, whole(thread.rows), ifKnown(thread.rows_read, whole), ifKnown(thread.cpu, duration),
  ]);
  graph.select(id, reveals);
  showDetails(
    logical && logical !== physical ? `${physical} (${logical})` : physical,
    definitions([
      ["Node", `${operator.node_id}, in a ${operator.is_parallel ? "parallel" : "serial"} branch`],
      ["Rows", `${threads.length ? `${whole(rowsOf(operator))} actual, ` : ""}${whole(operator.estimated_rows)} estimated`],
      ["Routing", operator.routing],
      ["Sent", ifKnown(operator.sent_bytes, size)],
      ["Between nodes", ifKnown(operator.bytes_between_nodes, size)],
      ["Repeated", operator.is_repeated ? "Every portion of its stage has all its rows" : null],
      ["Commonest key", operator.common_key],
      ["Spilled", operator.has_spilled ? ifKnown(operator.spilled_bytes, megabytes) ?? "Yes" : null],
      ...probes,
    ]),
    table(["Cluster node", "Thread", "Rows", "Rows read", "CPU with inputs"], counters),
    definitions(operator.details),
  );
}

function showLane(lane) {
  const totals = [...totalsByState([lane])].map(([state, time]) => {
    const [, name, meaning] = styleOf(state);
    return [meaning ? `${name}: ${meaning}` : name, duration(time)];
  });
  const top = statement.operators.find((operator) => operator.branch === lane.branch);
  graph.select(top?.id, Boolean(top));
  showDetails(top ? `${branchName(lane.branch)}, ${lane.label.toLowerCase()}` : lane.label, definitions(totals));
}

function findingCard({ title, evidence, remedy, operator }) {
  const card = html("button", { class: "finding" },
    html("b", {}, title), html("span", {}, evidence), html("span", { class: "remedy" }, remedy));
  card.onclick = () => showOperator(operator ?? 0, true);
  return card;
}

function showStatement(number) {
  statement = statements[number];
  const isActual = statement.operators.some((operator) => operator.threads.length);
  const figures = [
    ["elapsed", ifKnown(statement.elapsed, duration)],
    ["CPU", ifKnown(statement.cpu, duration)],
    ["to plan and compile", statement.compile ? duration(statement.compile) : null],
    ["threads a branch (DOP)", ifKnown(statement.dop, whole)],
    ["cluster nodes", statement.nodes.length ? whole(statement.nodes.length) : null],
    ["between nodes", statement.nodes.length ? size(sum(statement.operators.map((o) => o.bytes_between_nodes))) : null],
    ["memory", ifKnown(statement.memory_bytes, megabytes)],
    ["operators", whole(statement.operators.length)],
    ["plan", isActual ? null : "Estimated"],
  ];
  byId("summary").replaceChildren(
    ...figures.filter(isKnown).map(([name, text]) => html("span", {}, html("b", {}, text), ` ${name}`)));
  byId("text").textContent = statement.text;
  const note = (text) => html("p", { class: "empty" }, text);
  const cards = statement.findings.map(findingCard);
  byId("findings").replaceChildren(...(cards.length ? cards : [note("Nothing stands out.")]));
  const nodes = statement.nodes.map((name, at) => [`${at + 1}`, name]);
  const waits = Object.entries(statement.waits).map(([name, time]) => [name, duration(time)]);
  byId("details").replaceChildren(
    note("Click an operator or a lane. Drag to pan, and scroll to zoom."),
    ...(nodes.length ? [html("h3", {}, "Cluster"), table(["Node", "Address"], nodes)] : []),
    ...(waits.length ? [html("h3", {}, "Waits of all threads"), table(["Wait", "Time"], waits)] : []));
  timeline.draw(statement);
  graph.draw(statement);
}

const chooser = byId("statements");
statements.forEach((each, number) => {
  const time = each.elapsed === null ? "" : ` (${duration(each.elapsed)})`;
  chooser.add(new Option(`${number + 1}${time}  ${each.text.replace(/\s+/g, " ").slice(0, 110)}`, number));
});
chooser.hidden = statements.length === 1;
chooser.value = statements.length - 1;
chooser.onchange = () => showStatement(Number(chooser.value));
showStatement(statements.length - 1);
