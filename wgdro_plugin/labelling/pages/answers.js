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
  if (row >= 0 && !lineOf.get(row)?.answer) lineOf.set(row, line);
});
const plain = cell => (cell ?? "").replace(/^'(?=\s*[-=+@＝＋－＠])/, "");
const filed = row => plain(lineOf.get(row)?.answer);

// One folder may serve one question after another. Each has a session, told apart by its values.
// A change is {answer, saved: what the last file said, line: the row's line when it was answered}.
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
  const hasAnswers = lines.some(line => line.answer);  // the command was given a saved file
  for (const [row, change] of Object.entries(session.changes)) {
    const line = lineOf.get(Number(row));
    const isEditedSince = line && ![plain(change.line.answer), change.saved].includes(plain(line.answer));
    const isHandedOver = hasAnswers && change.answer === change.saved;
    if (isEditedSince || isHandedOver || (line && !isSameRow(line, change))) delete session.changes[row];
  }
  const used = Object.values(session.changes).map(change => change.answer);
  const kept = session.values.filter(value => (
    !find(content.values, value) && (find(used, value) || (used.length && !content.values.length))));
  Object.assign(session, {batch: content.batch, values: [...content.values, ...kept], history: []});
  const open = content.cards.findIndex(card => !answerTo(card.row));
  session.at = open < 0 ? content.cards.length : open;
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

const answerTo = row => session.changes[row]?.answer ?? filed(row);

function setAnswer(row, answer) {
  const saved = session.changes[row]?.saved ?? filed(row);
  session.changes[row] = {answer, saved, line: lineOf.get(row), data: content.data};
}

// Answers to rows that an earlier page asked, and this one does not.
const offPage = () => Object.entries(session.changes)
  .filter(([row, change]) => !lineOf.has(Number(row)) && change.answer)
  .map(([, change]) => change);
const earlierChanges = () => offPage().filter(change => change.data === content.data);
// Their checks cover other columns or other data, so they cannot stand in this page's file.
const setAside = () => offPage().filter(
  change => change.data !== content.data && change.answer !== change.saved);

const unsaved = () => [...content.cards.map(card => session.changes[card.row]), ...earlierChanges()]
  .filter(change => change && change.answer !== change.saved);

function savedFile() {
  const possible = session.values.map(value => value.replaceAll("|", "\\|")).join(" | ");
  const changed = (line, change) => (
    {...line, answer: change?.answer ?? line.answer, possible_answers: possible});
  const all = [
    ...lines.map((line, i) => (
      content.rowOfLine[i] < 0 ? line : changed(line, session.changes[content.rowOfLine[i]]))),
    ...earlierChanges().map(change => changed(change.line, change)),
  ];
  const rows = [content.columns, ...all.map(line => content.columns.map(name => line[name] ?? ""))];
  for (const change of unsaved()) change.saved = change.answer;
  const text = rows.map(cells => `${cells.map(quoted).join(",")}\n`);
  return new Blob(["\ufeff", ...text], {type: "text/csv"});  // the mark tells Excel UTF-8
}

function quoted(text) {
  const isNumber = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?$/i.test(text);
  const actsAsFormula = /^(\s*[-=+@＝＋－＠]|[\t\r\n])/.test(text) && !isNumber;
  return `"${actsAsFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
