// The list, the picture, the chart and the editor. Users' text only ever becomes text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const names = new Map(data.names);
const colours = new Map(data.colours.map(([name, rgb]) => [name, `rgb(${rgb.join(" ")})`]));
const UNSURE = 0.7;
const SVG = "http://www.w3.org/2000/svg";
let entry = null; // the case that is shown
let content = null; // its file, once that is loaded
let selected = null; // a tooth's position on the chart, or "-36" for a removed 36

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgElement(tag, attributes, text = "") {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function tell(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

function verdictOf({ status, quality }) {
  return quality === null ? status : `${status}, quality ${quality.toFixed(2)}`;
}

function listCases() {
  for (const one of data.cases) {
    one.item = element("li", { className: one.status, onclick: () => show(one) }, element("span", {}, one.case), element("small"));
    describe(one);
  }
  byId("cases").append(...data.cases.map((one) => one.item));
}

function describe(one) {
  const mark = { accepted: "✓ Accepted · ", rejected: "✗ Rejected by you · " }[decisionOn(one).decision];
  one.item.lastChild.textContent = (mark ?? "") + verdictOf(one);
}

async function show(next) {
  entry?.item.removeAttribute("aria-current");
  [entry, content, selected] = [next, null, null];
  entry.item.setAttribute("aria-current", "true");
  entry.item.scrollIntoView({ block: "nearest" });
  history.replaceState(null, "", `#${entry.stamp}`);
  byId("name").textContent = entry.case;
  Object.assign(byId("verdict"), { className: entry.status, textContent: verdictOf(entry) + (entry.reason && `: ${entry.reason}`) });
  byId("radiograph").removeAttribute("href");
  tell("");
  draw();
  try {
    const loaded = await loadCase(next);
    if (entry !== next) return;
    content = loaded;
  } catch (error) {
    return entry === next && tell(error.message);
  }
  const picture = { href: `data:image/jpeg;base64,${content.jpeg}`, width: content.size[0], height: content.size[1] };
  for (const [name, value] of Object.entries(picture)) byId("radiograph").setAttribute(name, value);
  viewer.fit(content.size);
  draw();
}

function step(by) {
  const shown = data.cases.filter((one) => !one.item.hidden);
  const next = shown[shown.indexOf(entry) + by];
  if (next) show(next);
}

// The predicted teeth, by the position that each has now.
function teeth() {
  const found = new Map();
  for (const [label] of content?.chart ? content.shapes : []) {
    if (names.has(label)) found.set(numberOf(label, decisionOn(entry)) || `-${label}`, label);
  }
  return found;
}

function change(edit, keepEditor = false) {
  edit(decisionOn(entry));
  if (!keep(entry)) tell("This browser does not keep your decisions. Download them before you leave.");
  describe(entry);
  draw(keepEditor);
}

function decide(decision) {
  if (!content || byId(decision === "accepted" ? "accept" : "reject").disabled) return;
  const again = decisionOn(entry).decision === decision;
  change((own) => { own.decision = again ? undefined : decision; });
}

// A tooth that has the new number already takes the old one, so that none comes twice.
// Typing passes through other numbers, so each choice starts from how things were `before`.
function renumber(predicted, number, before) {
  change((own) => {
    Object.assign(own, structuredClone(before));
    const holder = number && teeth().get(number);
    if (holder) own.numbers[holder] = numberOf(predicted, own);
    own.numbers[predicted] = number;
    own.undrawn = own.undrawn.filter((one) => one !== number);
    for (const label of [holder, predicted]) if (own.numbers[label] === label) delete own.numbers[label];
    selected = number || `-${predicted}`;
  }, true);
}

// It keeps the keys while somebody types in it, and hands them back after a click, Enter or Escape.
function menu(id, choices, value, onChoice) {
  const made = element("select", { id }, ...choices.map(([choice, text]) => new Option(text, choice)));
  let typing = false;
  made.value = value;
  made.onkeydown = (event) => {
    typing = !["Enter", "Escape"].includes(event.key);
    if (!typing) made.blur();
  };
  made.onchange = () => {
    onChoice(made.value);
    if (!typing) made.blur();
  };
  return made;
}

function select(position) {
  selected = position === selected ? null : position;
  draw();
}

function draw(keepEditor = false) {
  const own = decisionOn(entry);
  const decided = data.cases.filter((one) => decisionOn(one).decision).length;
  byId("progress").textContent = `${decided} of ${data.cases.length} decided`;
  byId("download").disabled = !decided;
  byId("accept").disabled = entry.status === "rejected";
  byId("accept").ariaPressed = own.decision === "accepted";
  byId("reject").ariaPressed = own.decision === "rejected";
  byId("outlines").replaceChildren(...(content ? outlines(own) : []));
  const charted = content?.chart && entry.status !== "rejected";
  if (content || !byId("chart").children.length) { // the old chart holds its place while a case loads
    byId("chart").replaceChildren(...(charted ? arches(own) : []));
    if (!keepEditor) byId("editor").replaceChildren(...(charted ? toothEditor(own) : classEditor(own)));
  }
  byId("chart").inert = byId("editor").inert = !content;
  const drawn = new Set(content?.shapes.map(([label]) => label));
  byId("legend").replaceChildren(...[...colours].filter(([name]) => drawn.has(name)).map(([name, colour]) => (
    element("span", { style: `color: ${colour}` }, `■ ${name}`))));
}

function outlines(own) {
  const [paths, texts, size] = [[], [], content.size[0] / 75];
  for (const [label, polygon, score] of content.shapes) {
    const d = `M${polygon.join(" ")}Z`;
    if (!content.chart || !names.has(label)) {
      paths.push(svgElement("path", { d, color: colours.get(label) ?? "#56b4e9", class: content.chart ? "finding" : "" }));
      continue;
    }
    const number = numberOf(label, own);
    const position = number || `-${label}`;
    const kinds = { tooth: true, unsure: score < UNSURE && number === label, removed: !number, selected: position === selected };
    paths.push(svgElement("path", { d, class: Object.keys(kinds).filter((kind) => kinds[kind]).join(" "), "data-tooth": position }));
    const [x, y] = [0, 1].map((axis) => polygon.filter((_, index) => index % 2 === axis)).map((all) => (Math.min(...all) + Math.max(...all)) / 2);
    // Incisors are narrower than two digits, so neighbours stand at two heights.
    const shift = (Number(label[1]) + Number(label[0])) % 2 ? 0.55 : -0.55;
    texts.push(svgElement("text", { x, y: y + shift * size, "font-size": size }, names.get(number) ?? "✗"));
  }
  return [...paths, ...texts];
}

function arches(own) {
  const now = teeth();
  const isShown = (arch) => arch.length === 16 || arch.some((number) => number in content.chart || now.has(number));
  return data.arches.filter(isShown).map((arch) => element("div", { className: "arch" }, ...arch.map((number, index) => {
    const row = content.chart[now.get(number) ?? number];
    const present = now.has(number) || own.undrawn.includes(number);
    const changed = now.has(number) ? now.get(number) !== number : present || Object.hasOwn(own.numbers, number);
    const kinds = {
      missing: !present, changed, unsure: !changed && (row?.confidence ?? 1) < UNSURE, selected: number === selected, midline: 2 * index === arch.length,
    };
    const dots = findingsOn(number, now).map((name) => element("i", { style: `background: ${colours.get(name)}` }));
    const button = element("button", {
      className: Object.keys(kinds).filter((kind) => kinds[kind]).join(" "), title: present ? "Present" : "Missing", onclick: () => select(number),
    }, names.get(number), element("span", {}, ...dots));
    button.dataset.tooth = number;
    return button;
  })));
}

// A tooth takes its findings along when it is renumbered.
function findingsOn(position, now) {
  const moved = !now.has(position) && [...now.values()].includes(position);
  return moved ? [] : (content.chart[now.get(position) ?? position]?.findings ?? "").split("; ").filter(Boolean);
}

function toothEditor(own) {
  if (!selected) return ["Choose a tooth in the picture or the chart to correct it. Pink ones are unsure."];
  const now = teeth();
  const predicted = now.get(selected);
  const row = content.chart[predicted ?? selected];
  const findings = findingsOn(selected, now).join(", ");
  if (!predicted) {
    const box = element("input", { id: "present", type: "checkbox", checked: own.undrawn.includes(selected) });
    box.onchange = () => change(() => {
      own.undrawn = own.undrawn.filter((one) => one !== selected).concat(box.checked ? [selected] : []);
    });
    const note = box.checked ? "It has no outline, so training leaves this case out until you draw one." : findings;
    return [element("b", {}, names.get(selected)), element("label", {}, box, " Present, though it was not found"), note];
  }
  const before = structuredClone({ numbers: own.numbers, undrawn: own.undrawn });
  const numbers = menu("number", [...names, ["", "Not a tooth"]], numberOf(predicted, own), (number) => renumber(predicted, number, before));
  const facts = [`Predicted as ${names.get(predicted)}, confidence ${row.confidence.toFixed(2)}`, findings].filter(Boolean);
  return [element("label", {}, "Number ", numbers), facts.join(" · ")];
}

function classEditor(own) {
  const classes = Object.entries(content?.probabilities ?? {}).sort((one, other) => other[1] - one[1]);
  if (!classes.length) return [];
  const choices = classes.map(([name, probability]) => [name, `${name} (${probability.toFixed(2)})`]);
  const choose = (name) => change((kept) => { kept.label = name; }, true);
  if (content.several) {
    const boxes = choices.map(([value]) => element("input", { type: "checkbox", value, checked: (own.label ?? content.label).split("|").includes(value) }));
    for (const box of boxes) box.onchange = () => choose(boxes.filter((one) => one.checked).map((one) => one.value).join("|") || "none");
    return boxes.map((box, index) => element("label", {}, box, ` ${choices[index][1]}`));
  }
  return [element("label", {}, "Class ", menu("class", choices, own.label ?? content.label, choose))];
}

function adjust() {
  byId("radiograph").style.filter = `brightness(${byId("brightness").value}) contrast(${byId("contrast").value})`;
  byId("outlines").style.display = byId("show-outlines").checked ? "" : "none";
}

function resetView() {
  byId("brightness").value = byId("contrast").value = 1;
  adjust();
  viewer.fit();
}

async function download() {
  try {
    tell("Collecting the decisions…");
    const lost = [];
    const file = new Blob([JSON.stringify(await reviewFile(data.key, data.cases, lost))], { type: "application/json" });
    element("a", { href: URL.createObjectURL(file), download: "review.json" }).click();
    const gaps = lost.length ? ` It lacks these, whose files in review/ are missing or have changed: ${lost.join(", ")}.` : "";
    tell(`To train on the accepted cases, put review.json into the data folder.${gaps}`);
  } catch (error) {
    tell(error.message);
  }
}

const viewer = new Viewer(byId("viewer"), (target) => content && select(target.dataset.tooth ?? null));
const actions = {
  previous: () => step(-1), next: () => step(1), accept: () => decide("accepted"), reject: () => decide("rejected"),
  "zoom-in": () => viewer.zoom(1.5), "zoom-out": () => viewer.zoom(1 / 1.5), reset: resetView, download,
};
const shortcuts = new Map(Object.entries({
  arrowleft: "previous", arrowup: "previous", arrowright: "next", arrowdown: "next", a: "accept", r: "reject",
  "+": "zoom-in", "-": "zoom-out", 0: "reset", o: "show-outlines",
}));
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
for (const id of ["brightness", "contrast", "show-outlines"]) byId(id).oninput = adjust;
byId("search").oninput = () => {
  const text = byId("search").value.toLowerCase();
  for (const one of data.cases) one.item.hidden = !one.case.toLowerCase().includes(text);
};
addEventListener("keydown", (event) => {
  const id = shortcuts.get(event.key.toLowerCase());
  if (!id || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #search")) return;
  event.preventDefault();
  byId(id).click();
});
// Another tab of this page has decided something.
addEventListener("storage", () => {
  decisions.clear();
  data.cases.forEach(describe);
  draw();
});
listCases();
adjust();
show(data.cases.find((one) => `#${one.stamp}` === location.hash) ?? data.cases[0]);
