// The answers: those of the file, and the changes to them that this browser stores.
const content = JSON.parse(document.getElementById("content").textContent);
const storeKey = `wgdro-2-${content.store}`;
const spelling = value => value.normalize("NFKC").replace(/\s+/g, "").toLowerCase();
const find = (values, value) => values.find(other => spelling(other) === spelling(value));

const lines = content.lines.map(
  cells => Object.fromEntries(content.columns.map((name, i) => [name, cells[i]])));
const lineOf = new Map();  // by row; of two, the one with an answer
lines.forEach((line, i) => {
  const row = content.rowOfLine[i];
  const other = lineOf.get(row), class_answer = other?.class_answer || line.class_answer;
  if (row >= 0) lineOf.set(row, {...(other?.answer ? other : line), class_answer});
});
const plain = cell => (cell ?? "").replace(/^'(?=\s*[-=+@＝＋－＠])/, "");

// A question is named by its row, as "7", or as "7 class" where it asks for the class.
const rowOf = question => parseInt(question);
const asksClass = question => Boolean(question?.endsWith("class"));
const columnOf = question => asksClass(question) ? "class_answer" : "answer";
const filed = question => plain(lineOf.get(rowOf(question))?.[columnOf(question)]);

// One folder may serve one question after another. Each has a session, told apart by its values.
// Each question's change is {answer, saved: what the last file said, line: as it was then}.
let sessions = [], session;

function loadSession() {
  try {
    sessions = JSON.parse(localStorage.getItem(storeKey)) ?? [];
  } catch { /* `storeSession` says so at the first answer */ }
  session = sessions.find(({values}) => (
    !content.values.length || values.some(value => find(content.values, value))));
  session ??= {values: [], changes: {}};
  sessions = [session, ...sessions.filter(other => other !== session)];
  if (session.batch !== content.batch) startBatch();
}

function startBatch() {
  const hasAnswers = lines.some(line => line.answer || line.class_answer);  // the command was given a saved file
  for (const [question, change] of Object.entries(session.changes)) {
    const line = lineOf.get(rowOf(question)), before = plain(change.line[columnOf(question)]);
    const isEditedSince = line && ![before, change.saved].includes(filed(question));
    const isHandedOver = hasAnswers && change.answer === change.saved;
    if (isEditedSince || isHandedOver || (line && !isSameRow(line, change))) delete session.changes[question];
  }
  const used = Object.values(session.changes).map(change => change.answer);
  const kept = session.values.filter(value => (
    !find(content.values, value) && (find(used, value) || (used.length && !content.values.length))));
  Object.assign(session, {batch: content.batch, values: [...content.values, ...kept], history: []});
  const open = content.questions.findIndex(question => !answerTo(question));
  session.at = open < 0 ? content.questions.length : open;
}

function isSameRow(line, change) {
  const digests = check => check.split("-", 3).join();
  if (change.data === content.data) return digests(line.check) === digests(change.line.check);
  // The page may show other columns now. The cells of those that remain must be the same.
  const shared = content.shown.filter(name => name in change.line);
  return digests(line.check) === digests(change.line.check)
    || (shared.length > 1 && shared.every(name => line[name] === change.line[name]));
}

function storeSession() {
  try {
    localStorage.setItem(storeKey, JSON.stringify(sessions.filter(({values}) => values.length)));
    return true;
  } catch {
    return false;
  }
}

const answerTo = question => session.changes[question]?.answer ?? filed(question);

function setAnswer(question, answer) {
  const saved = session.changes[question]?.saved ?? filed(question);
  session.changes[question] = {answer, saved, line: lineOf.get(rowOf(question)), data: content.data};
}

const changesWhere = holds => Object.entries(session.changes)
  .filter(([question, change]) => holds(rowOf(question), change))
  .map(([, change]) => change);
// Answers to rows that an earlier page asked, and this one does not.
const offPage = () => changesWhere((row, change) => !lineOf.has(row) && change.answer);
const earlierChanges = () => offPage().filter(change => change.data === content.data);
// Their checks cover other columns or other data, so they cannot stand in this page's file.
const setAside = () => offPage().filter(
  change => change.data !== content.data && change.answer !== change.saved);

const unsaved = () => [...changesWhere(row => lineOf.has(row)), ...earlierChanges()]
  .filter(change => change.answer !== change.saved);

function savedFile() {
  const possible = session.values.map(value => value.replaceAll("|", "\\|")).join(" | ");
  const changed = (line, row) => ({
    ...line,
    answer: session.changes[row]?.answer ?? line.answer,
    class_answer: session.changes[`${row} class`]?.answer ?? line.class_answer,
    possible_answers: possible,
  });
  const earlier = new Map(earlierChanges().map(({line}) => [line.row, line]));
  const all = [
    ...lines.map((line, i) => content.rowOfLine[i] < 0 ? line : changed(line, content.rowOfLine[i])),
    ...[...earlier].map(([row, line]) => changed(line, row)),
  ];
  const ofClasses = ["class_answer", "given_class", "suggested_class"].filter(name => all.some(line => line[name]));
  const columns = [...new Set([...content.columns, ...ofClasses])];
  const rows = [columns, ...all.map(line => columns.map(name => line[name] ?? ""))];
  for (const change of unsaved()) change.saved = change.answer;
  const text = rows.map(cells => `${cells.map(quoted).join(",")}\n`);
  return new Blob(["\ufeff", ...text], {type: "text/csv"});  // the mark tells Excel UTF-8
}

function quoted(text) {
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?$/i.test(text);
  const actsAsFormula = /^(\s*[-=+@＝＋－＠]|[\t\r\n])/.test(text) && !isNumber;
  return `"${actsAsFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
