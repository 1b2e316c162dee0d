const $ = (selector) => document.querySelector(selector);
const form = $("#options");
const READING = [
  "columns", "drop", "missing", "keep_unlike", "transpose", "differences", "log_returns",
  "flatten", "table", "header_row", "delimiter", "decimal", "encoding",
];
const DOWNLOADS = {
  "report.html": "Report", "scores.csv": "Scores", "loadings.csv": "Loadings",
  "components.csv": "Components", "scree.png": "Scree plot", "spectrum.png": "Spectrum plot",
  "loadings.png": "Loadings plot", "scores.png": "Scores plot", "fit.npz": "Fit, for Python",
};
const MOST_CHECKBOXES = 300;
// The columns whose boxes were ticked or cleared, with the box's state.
const ticked = new Map();
let file, running;

// Whatever comes from the file is set as text, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(text, failed = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("failed", failed);
  document.body.ariaBusy = text.endsWith("…");
}

// The form as the service's options: pairs of a name and a value.
function options() {
  const pairs = [...new FormData(form)].filter(([, value]) => value.trim()).map(([name, value]) => {
    if (name === "changes") return [value, "true"];
    return name === "all_real" ? ["missing", "none"] : [name, value];
  });
  if ([...ticked.values()].includes(true) && !form.elements.columns.value.trim()) {
    pairs.push(["columns", ":"]);
  }
  for (const [name, used] of ticked) pairs.push([used ? "columns" : "drop", name]);
  return pairs;
}

// Put one option of an answer into the form.
function set(name, value) {
  const control = form.elements[name];
  if (name === "differences" || name === "log_returns") form.elements.changes.value = name;
  else if (name === "drop") for (const column of value) ticked.set(column, false);
  else if (name === "missing" && value[0] === "none") form.elements.all_real.checked = true;
  else if (name === "missing") control.value = [control.value, ...value].filter(Boolean).join(", ");
  else if (control.type === "checkbox") control.checked = value;
  else control.value = value;
}

// An answer is a button, below a copy of each control whose value it needs.
function ask({question, answers}) {
  $("#asked").textContent = question;
  $("#answers").replaceChildren(...answers.map((answer) => {
    const open = Object.keys(answer.options).filter((name) => answer.options[name] === null);
    const labels = open.map((name) => form.elements[name].closest("label").cloneNode(true));
    for (const label of labels) label.control.required = true;
    const button = element("button", {}, answer.case[0].toUpperCase() + answer.case.slice(1));
    const reply = element("form", {}, element("div", {className: "grid"}, ...labels), button);
    const submit = (event) => {
      event.preventDefault();
      for (const [name, value] of Object.entries(answer.options)) {
        set(name, value ?? reply.elements[name].value);
      }
      run();
    };
    if (open.length) return Object.assign(reply, {onsubmit: submit});
    return Object.assign(button, {onclick: submit});
  }));
  $("#question").hidden = false;
}

function offer(name, choices) {
  const select = form.elements[name], chosen = select.value;
  select.replaceChildren(new Option("automatic", ""), ...choices.map((text) => new Option(text, text)));
  select.value = choices.includes(chosen) ? chosen : "";
  select.closest("label").hidden = !choices.length;
}

function showColumns(read) {
  const fitted = form.elements.transpose.value ? [] : read.columns;
  const numeric = ([, reason]) => reason !== "text" && reason !== "empty";
  const aside = Object.entries(read.set_aside).filter(numeric).map(([name]) => name);
  const names = [...new Set([...ticked.keys(), ...aside, ...fitted])].slice(0, MOST_CHECKBOXES);
  const shown = [...$("#columns").children].map((label) => label.control.value);
  const order = (name) => (shown.includes(name) ? shown.indexOf(name) : shown.length);
  $("#columns").replaceChildren(...names.sort((a, b) => order(a) - order(b)).map((name) => {
    const checked = ticked.get(name) ?? !(name in read.set_aside);
    const box = element("input", {type: "checkbox", value: name, checked});
    box.oninput = () => ticked.set(name, box.checked);
    return element("label", {}, box, " " + name);
  }));
}

function showRead(read) {
  const [rows, columns] = read.shape.slice(-2).map((count) => count.toLocaleString("en"));
  const cells = (tag, texts) => texts.map((text) => element(tag, {}, text));
  const names = read.columns.slice(0, read.first_cells[0]?.length);
  $("#size").textContent = `${rows} rows and ${columns} columns of numbers, which begin:`;
  $("#preview thead").replaceChildren(element("tr", {}, ...cells("th", ["", ...names])));
  $("#preview tbody").replaceChildren(...read.first_cells.map(
    (row, index) => element("tr", {}, ...cells("th", [read.first_rows[index]]), ...cells("td", row)),
  ));
  $("#notes").replaceChildren(...cells("li", read.notes));
  offer("table", read.parts);
  offer("groups", read.groups);
  showColumns(read);
  $("#read").hidden = false;
}

function showReport({files, zip}) {
  const bytes = (encoded) => Uint8Array.from(atob(encoded), (letter) => letter.charCodeAt(0));
  const stem = file.name.replace(/(\.\w{1,7}){1,2}$/, "");
  const link = (text, name, encoded) => {
    const href = URL.createObjectURL(new Blob([bytes(encoded)], {type: "application/octet-stream"}));
    return element("a", {href, download: `${stem}-${name}`}, text);
  };
  for (const old of $("#downloads").children) URL.revokeObjectURL(old.href);
  $("#downloads").replaceChildren(
    link("Everything (zip)", "results.zip", zip),
    ...Object.entries(DOWNLOADS).filter(([name]) => name in files)
      .map(([name, text]) => link(text, name, files[name])),
  );
  $("#report").srcdoc = new TextDecoder().decode(bytes(files["report.html"]));
  $("#result").hidden = false;
}

function explain(status, refusal) {
  if (status === 401) return $("#token").value ? "The token is wrong." : "This service needs a token.";
  if (status === 429) return "The service is busy. Try again in a moment.";
  if (status === 408) return "The file took too long to arrive.";
  if (status === 413 || refusal.limit) return "This is too large for the service's limits.";
  return refusal.detail ?? "The service failed.";
}

// The reply, or nothing if the service refused and the page now says why.
async function call(route, pairs, signal) {
  const headers = {"Content-Type": "application/octet-stream"};
  const token = $("#token").value.trim().replace(/[^ -~]/g, "?");  // a header cannot hold the rest
  if (token) headers.Authorization = "Bearer " + token;
  const query = new URLSearchParams(pairs);
  const reply = await fetch(`v1/${route}?${query}`, {method: "POST", headers, body: file, signal});
  const answer = await reply.json().catch(() => ({}));
  signal.throwIfAborted();
  $("#login").hidden = reply.status !== 401;
  if (reply.ok) return answer;
  if (answer.question) ask(answer);
  if (answer.question) say(`${file.name} raises a question.`);
  else say(`${file.name}: ${explain(reply.status, answer)}`, true);
}

async function run() {
  running?.abort();
  const {signal} = (running = new AbortController());
  $("#result").hidden = $("#question").hidden = true;
  form.hidden = false;
  try {
    say(`Reading ${file.name} …`);
    const read = await call("read", options().filter(([name]) => READING.includes(name)), signal);
    if (!read) return void ($("#read").hidden = true);
    showRead(read);
    say(`Fitting ${file.name} …`);
    const report = await call("report", [...options(), ["title", file.name]], signal);
    if (!report) return;
    showReport(report);
    say(`${file.name}: ${report.finding} The report is below.`);
  } catch {
    if (signal.aborted) return;
    say(`${file.name} could not be sent. It may have changed or be too large, or the service may have stopped. Choose it again.`, true);
  }
}

// A corrected file keeps the choices made for it. Another file starts afresh.
function take(chosen) {
  if (!chosen) return;
  if (chosen.name !== file?.name) {
    form.reset();
    ticked.clear();
    $("#columns").replaceChildren();
    offer("table", []);
    offer("groups", []);
  }
  file = chosen;
  $("#read").hidden = true;
  run();
}

$("#file").onchange = ({target}) => {
  take(target.files[0]);
  target.value = "";  // or choosing the same file again would be no change
};
form.onchange = run;
form.onsubmit = (event) => event.preventDefault();
$("#login").onsubmit = (event) => {
  event.preventDefault();
  run();
};
$("#report").onload = ({target}) => {
  const body = target.contentDocument.body;
  body.style.padding = "1px 0";
  new ResizeObserver(() => (target.style.height = `${body.scrollHeight + 20}px`)).observe(body);
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files[0]);
  });
}
