// What the page shows, and what its keys and buttons do.
const part = id => document.getElementById(id);
const total = content.questions.length, firstClass = content.questions.findIndex(asksClass);
const DIGITS = [..."1234567890"], LETTERS = [..."abcdefghijklmnopqrtvwxyz"];
let isStored = true, shownAt, wantsBox = false;

const current = () => content.questions[session.at];
const isClass = () => asksClass(current());
const choices = () => isClass() ? content.classes : session.values;
const cell = name => plain(lineOf.get(rowOf(current()))?.[isClass() ? `${name}_class` : name]);
const proposal = () => find(choices(), answerTo(current()) || cell("model_answer") || cell("given"));

// Among numbers a digit stands only for itself, so that no key records another number.
function keys() {
  const free = choices().some(value => isFinite(value)) ? [...LETTERS] : [...DIGITS, ...LETTERS];
  return choices().map(value => DIGITS.includes(value) ? value : free.shift() ?? "");
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);  // strings become text, never markup
  return made;
}

function say(id, words) {
  Object.assign(part(id), {textContent: words, hidden: !words});
}

function show() {
  const card = content.cards.find(({row}) => row === rowOf(current())), answer = answerTo(current());
  const answered = content.questions.filter(answerTo).length;
  const nUnsaved = unsaved().length, nEarlier = earlierChanges().length;
  say("count", `${card ? `${session.at + 1} of ${total}, ` : ""}${answered} answered`);
  say("unsaved", nUnsaved ? `${nUnsaved} unsaved` : "");
  say("earlier", nEarlier ? `${nEarlier} of them are to rows of an earlier page, and are saved too.` : "");
  say("warning", warning());
  say("question", card ? question() : "That was the last row");
  Object.assign(part("progress"), {max: total, value: session.at});
  part("end").hidden = Boolean(card);
  part("save").className = !card && nUnsaved ? "due" : "";
  part("image").hidden = !card?.image;
  if (card?.image) part("image").src = card.image;
  say("text", card?.text ?? "");
  part("cells").replaceChildren(...(card ? [...card.cells, ...card.place] : []).map(
    ([name, value]) => element("div", element("dt", name), element("dd", value))));
  part("hint").textContent = card ? hint(answer) : "";
  part("values").replaceChildren(...keys().map((key, i) => {
    const value = choices()[i], button = element("button", element("kbd", key.toUpperCase()), value);
    button.ariaPressed = String(spelling(value) === spelling(answer));
    return Object.assign(button, {disabled: !card, onclick: once(() => record(value))});
  }));
  part("confirm").hidden = !proposal();
  part("kept").textContent = `keep ${proposal()}`;
  part("skipped").textContent = answer ? "skip, and remove the answer" : "skip";
  part("skip").disabled = part("next").disabled = part("typed").disabled = !card;
  part("new").hidden = isClass();
  say("other", firstClass > 0 ? `go to the ${session.at < firstClass ? "classes" : "attributes"}` : "");
  part("undo").disabled = !session.history.length;
  part("back").disabled = !session.at;
  if (shownAt !== session.at) part("row").scrollTop = 0;
  shownAt = session.at;
  wantsBox = false;
  part(card && choices().length < 2 ? "typed" : "row").focus({preventScroll: true});
}

function warning() {
  if (!isStored) return "This browser stores nothing for the page, so a reload loses your answers. Save them often.";
  const n = setAside().length;
  return n ? `${n} more unsaved answer(s) belong to an earlier page, with other columns or data. To save them, run that command again.` : "";
}

function question() {
  const values = choices(), subject = isClass() ? "class" : content.attribute || "attribute";
  const choice = values.length > 1 && values.length < 6 && `${values.slice(0, -1).join(", ")} or ${values.at(-1)}`;
  if (choice) return `What is this row's ${subject}: ${choice}?`;
  return `What is this row's ${subject}${content.attribute || isClass() ? "" : " (the shortcut, not the class)"}?`;
}

function hint(answer) {
  if (answer) return `Your answer: ${answer}`;
  if (cell("model_answer")) return `Model-labelled, not yet confirmed: ${cell("model_answer")}`;
  if (cell("given")) return `Labelled ${cell("given")}, perhaps ${cell("suggested")}`;
  return choices().length < 2 ? "Type this row's value below. Each new value gets a key." : "";
}

function update() {
  isStored = storeSession();
  show();
}

function record(value) {
  const asked = current(), values = choices();
  if (asked === undefined) return;
  session.history.push([session.at++, answerTo(asked), session.values.length]);
  if (value && !find(values, value)) values.push(value);
  setAnswer(asked, value && find(values, value));
  update();
}

function move(step) {
  session.at = Math.min(Math.max(session.at + step, 0), total);
  update();
}

// The second click of a double click would fall on a row that nobody has seen.
const once = action => event => event.detail > 1 || action();
const actions = {
  skip: () => record(""),
  confirm: () => proposal() && record(proposal()),
  back: () => move(-1),
  next: () => move(1),
  other: () => move((session.at < firstClass ? firstClass : 0) - session.at),
  undo() {
    if (!session.history.length) return;
    const [at, before, nValues] = session.history.pop();
    Object.assign(session, {at, values: session.values.slice(0, nValues)});
    setAnswer(current(), before);
    update();
  },
  save() {
    const link = {href: URL.createObjectURL(savedFile()), download: "answers.csv"};
    Object.assign(element("a"), link).click();
    update();
  },
};
for (const [name, action] of Object.entries(actions)) {
  part(name).onclick = ["skip", "confirm", "save"].includes(name) ? once(action) : action;
}
part("forget").onclick = event => {
  event.preventDefault();
  if (!confirm(`Forget the answers that were given in this browser? ${unsaved().length} are unsaved.`)) return;
  session.changes = {};
  startBatch();
  update();
};
part("typed").onpointerdown = () => { wantsBox = true; };
part("new").onsubmit = event => {
  event.preventDefault();
  const value = part("typed").value.trim().replace(/\s+/g, " ");
  if (content.blanks.includes(spelling(value))) {
    return say("warning", value && `“${value}” would be read as no answer. Skip the row, or choose another name.`);
  }
  part("typed").value = "";
  record(value);
};

document.onkeydown = event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), value = choices()[keys().indexOf(key)];
  const view = part("row"), box = part("typed"), page = 0.85 * view.clientHeight;
  if (event.target === box) {
    if (key === "escape") view.focus();
    // While the box has the focus only because few values are known, other keys still work.
    const isText = key.length === 1 && !(value && DIGITS.includes(key));
    if (box.value || wantsBox || isText || key === "enter" || key === "backspace") return;
  } else if (event.target.matches("button, a") && [" ", "enter"].includes(key)) {
    return;
  }
  const scroll = {" ": event.shiftKey ? -page : page, pagedown: page, pageup: -page, arrowdown: 40, arrowup: -40}[key];
  const name = {s: "skip", u: "undo", backspace: "undo", arrowleft: "back", arrowright: "next", enter: "confirm"}[key];
  if (!scroll && !name && !value) {
    if (/^\p{L}$/u.test(key)) box.focus();  // it starts a new value
    return;
  }
  event.preventDefault();
  if (scroll) return view.scrollBy(0, scroll);
  if (event.repeat && !key.startsWith("arrow")) return;  // a held key changes one row
  name ? actions[name]() : record(value);
};
window.onbeforeunload = event => {
  if (!isStored && unsaved().length) event.preventDefault();
};
window.onstorage = start;  // the same page in another tab

function start() {
  loadSession();
  show();
}
start();
