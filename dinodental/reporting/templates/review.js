// An image's shapes are in a script of its own, which a page on disk may load where it may not fetch.
const $ = (id) => document.getElementById(id);
const NONE = DATA.counted ? "No findings" : "This model looks for teeth only";
const state = { threshold: null, off: new Set(), order: [], image: null, details: null, tooth: null, view: null };

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function makeShape(tag, attributes, ...children) {
  const element = document.createElementNS($("view").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

const swatch = (label) => make("i", { style: `background: ${DATA.classes[label].colour}` });
const passes = (label, score) =>
  !state.off.has(label) && (score === null || score >= (state.threshold ?? DATA.classes[label].threshold));
const toothName = (name) => ($("universal").checked && DATA.universal[name]) || name;
const percent = (score) => (score === null ? "" : ` ${Math.round(100 * score)}%`);

function sortImages() {
  for (const image of DATA.images) {
    const shown = image.findings.filter(([label, score]) => passes(label, score));
    image.count = shown.length;
    image.surest = Math.max(0, ...shown.map(([, score]) => score));
    const names = [...new Set(shown.map(([label]) => DATA.classes[label].name))].join(", ");
    const text = DATA.shapes && DATA.counted ? (shown.length ? `${shown.length}: ${names}` : "No findings") : names || image.summary;
    if (image.caption.textContent !== text) image.caption.textContent = text;
  }
  const order = [...DATA.images].sort((a, b) => b.count - a.count || b.surest - a.surest);
  if (order.some((image, place) => image !== state.order[place])) $("images").replaceChildren(...order.map((image) => image.button));
  state.order = order;
}

function show(image) {
  if (!image) return;
  state.image?.button.classList.remove("current");
  Object.assign(state, { image, details: null, tooth: null });
  image.button.classList.add("current");
  image.button.scrollIntoView({ block: "nearest" });
  $("name").textContent = image.name;
  for (const [name, value] of Object.entries({ href: `review/${image.id}.jpg`, width: image.size[0], height: image.size[1] })) {
    $("photo").setAttribute(name, value);
  }
  fit();
  draw();
  const script = make("script", { src: `review/${image.id}.js` });
  script.onload = script.onerror = () => script.remove();
  document.head.append(script);
}

function loaded(id, details) {
  if (id === state.image.id) {
    state.details = details;
    draw();
  }
}

function chooseTooth(tooth) {
  state.tooth = state.tooth === tooth ? null : tooth;
  if (state.tooth === null) fit();
  else {
    const [x0, y0, x1, y1] = state.details.marks[tooth].box;
    look((x0 + x1) / 2, (y0 + y1) / 2, 2.5 * (x1 - x0), 2 * (y1 - y0));
  }
  draw();
}

function drawMark(mark, index, teeth) {
  const isTooth = index < teeth.length, { name, colour } = DATA.classes[mark.label], [x0, y0, x1, y1] = mark.box;
  const kinds = [isTooth ? "tooth" : "finding", state.tooth === index && "chosen", state.tooth !== null && mark.on !== state.tooth && "faint"];
  const text = isTooth ? toothName(teeth[index]) : name + percent(mark.score);
  const group = makeShape(
    "g",
    { class: kinds.filter(Boolean).join(" "), fill: colour },
    makeShape("path", { d: mark.path || `M${x0} ${y0}H${x1}V${y1}H${x0}Z`, stroke: colour }),
    makeShape("text", isTooth ? { x: (x0 + x1) / 2, y: (y0 + y1) / 2 } : { x: (x0 + x1) / 2, y: y0, dy: "-.3em" }, text),
  );
  if (isTooth) group.onclick = () => dragged < 4 && chooseTooth(index);
  return group;
}

// Moves each finding's name to a line on which it covers no surer one: upwards first, away from the finding.
function untangleNames() {
  const names = [...$("marks").querySelectorAll(".finding text")], placed = [];
  names.map((name) => name.getBBox()).forEach(({ x, y, width, height }, index) => {
    const isFree = (shift) => !placed.some((box) => x < box.x + box.width && box.x < x + width && Math.abs(y + shift - box.y) < 0.95 * height);
    const shift = [0, -1, -2, -3, -4, 1].map((lines) => lines * height).find(isFree) ?? 0;
    placed.push({ x, y: y + shift, width });
    names[index].setAttribute("transform", `translate(0 ${shift})`);
  });
}

function drawChart(teeth, findings) {
  const rows = DATA.arches ?? [teeth];
  $("chart").replaceChildren(...rows.map((row) => make("div", {}, ...row.map((name, place) => {
    const tooth = teeth.indexOf(name), marked = tooth >= 0 && findings.some((mark) => mark.on === tooth);
    const kinds = [marked && "marked", state.tooth === tooth && "chosen", DATA.arches && place === row.length / 2 && "midline"];
    const title = tooth < 0 ? "Not found" : marked ? "Has findings" : NONE;
    return make("button", { className: kinds.filter(Boolean).join(" "), disabled: tooth < 0, title, onclick: () => chooseTooth(tooth) }, toothName(name));
  }))));
}

function draw() {
  const { marks, teeth } = state.details ?? { marks: [], teeth: [] };
  const shown = marks.map((mark, index) => [mark, index]).filter(([mark]) => passes(mark.label, mark.score));
  const findings = shown.filter(([, index]) => index >= teeth.length).map(([mark]) => mark);
  const drawn = $("overlays").checked ? shown.filter(([mark]) => mark.box) : [];
  $("marks").replaceChildren(...drawn.map(([mark, index]) => drawMark(mark, index, teeth)));
  untangleNames();
  drawChart(teeth, findings);
  $("heading").textContent = state.tooth === null ? "Findings" : `Findings on ${toothName(teeth[state.tooth])}`;
  const listed = findings.filter((mark) => state.tooth === null || mark.on === state.tooth).map((mark) => {
    const where = mark.on >= 0 ? ` on ${toothName(teeth[mark.on])}` : "";
    return make("li", {}, swatch(mark.label), DATA.classes[mark.label].name + percent(mark.score) + where);
  });
  $("findings").replaceChildren(...(listed.length || !state.details ? listed : [NONE]));
}

function pan(x, y, width, height) {
  state.view = { x, y, width, height };
  $("view").setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
}

// As pan, where the scale may change too: names keep their size on the screen.
function look(x, y, width, height) {
  pan(x, y, width, height);
  $("view").style.setProperty("--letter", `${13 / $("view").getScreenCTM().a}px`);
  untangleNames();
}

function fit() {
  const [width, height] = state.image.size;
  look(width / 2, height / 2, width, height);
}

function zoom(factor, about = state.view) {
  const { x, y, width, height } = state.view;
  if (width / factor > state.image.size[0] && height / factor > state.image.size[1]) return fit();
  if (width / factor > 8) look(about.x + (x - about.x) / factor, about.y + (y - about.y) / factor, width / factor, height / factor);
}

function setThreshold(value, sort = true) {
  state.threshold = value;
  $("level").textContent = value === null ? "Each class's own" : `From${percent(value)}`;
  $("reset").hidden = value === null;
  if (sort) sortImages();
  draw();
}

const step = (by) => show(state.order[state.order.indexOf(state.image) + by]);
const actions = { previous: () => step(-1), next: () => step(1), in: () => zoom(1.5), out: () => zoom(1 / 1.5), fit, reset: () => setThreshold(null) };
const keys = { ArrowLeft: "previous", ArrowUp: "previous", ArrowRight: "next", ArrowDown: "next", "+": "in", "=": "in", "-": "out", 0: "fit", o: "overlays", O: "overlays" };
let dragged = 0;

function start() {
  for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
  $("overlays").onchange = $("universal").onchange = draw;
  $("threshold").oninput = (event) => setThreshold(event.target.valueAsNumber, false);
  $("threshold").onchange = sortImages;
  $("threshold").onpointerup = (event) => event.target.blur(); // so that the arrows go on to the next image
  document.onkeydown = (event) => {
    if (keys[event.key] && !(event.ctrlKey || event.metaKey || event.altKey) && event.target !== $("threshold")) {
      event.preventDefault();
      $(keys[event.key]).click();
    }
  };
  $("view").onwheel = (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, new DOMPoint(event.clientX, event.clientY).matrixTransform($("view").getScreenCTM().inverse()));
  };
  $("view").onpointerdown = () => (dragged = 0);
  $("view").onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const { x, y, width, height } = state.view, scale = $("view").getScreenCTM().a;
    dragged += Math.hypot(event.movementX, event.movementY);
    pan(x - event.movementX / scale, y - event.movementY / scale, width, height);
  };
  new ResizeObserver(() => zoom(1)).observe($("view"));
  DATA.classes.forEach(({ name, threshold }, label) => {
    const onchange = (event) => {
      state.off[event.target.checked ? "delete" : "add"](label);
      sortImages();
      draw();
    };
    const own = make("small", {}, DATA.scored && threshold ? ` from${percent(threshold)}` : "");
    $("classes").append(make("label", {}, make("input", { type: "checkbox", checked: true, onchange }), " ", swatch(label), name, own));
  });
  for (const image of DATA.images) {
    const thumbnail = make("img", { loading: "lazy", alt: "", src: `review/${image.id}-small.jpg` });
    image.caption = make("span");
    image.button = make("button", { title: image.name, onclick: () => show(image) }, thumbnail, image.caption, make("small", {}, image.name));
  }
  setThreshold(null);
  show(state.order[0]);
}

if (DATA.images.length) start();
