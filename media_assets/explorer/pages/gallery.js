// Only one page of cards is ever in the document, and users' text only ever becomes text nodes.
const PAGE_SIZE = 100;
const [TITLE, DETAIL, PICTURE, TEXT, RESULTS, ERROR, TRACEBACK] = [0, 1, 2, 3, 4, 5, 6];
const byId = (id) => document.getElementById(id);
const all = JSON.parse(byId("data").textContent);
const paired = byId("cards").className === "ma-pairs";
let searchable = null;
let shown = all;
let page = 1;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

const heading = (card) => [element("b", "", card[TITLE]), element("small", "", card[DETAIL])];

function face(card) {
  const source = { alt: "", src: `pictures/${card[PICTURE]}.jpg` };
  const picture = card[PICTURE] && Object.assign(element("img", ""), source);
  return element("div", "ma-card", picture, ...heading(card), card[TEXT] && element("pre", "", card[TEXT]));
}

function failure(card, ...above) {
  const details = element("details", "", element("summary", "", card[ERROR]), element("pre", "", card[TRACEBACK]));
  return element("div", "ma-card ma-failed", ...above, details);
}

function draw(card) {
  if (!paired) return card[ERROR] ? failure(card, ...heading(card)) : face(card);
  const made = card[RESULTS] || [];
  const more = made.length > PAGE_SIZE && element("p", "", `and ${made.length - PAGE_SIZE} more`);
  const results = [...made.slice(0, PAGE_SIZE).map(face), more, card[ERROR] && failure(card)];
  const arrow = element("span", "ma-arrow", (made.length || card[ERROR]) && "→");
  const wide = card[ERROR] || made.length > 1 ? " ma-wide" : "";
  return element("div", `ma-pair${wide}`, face(card), arrow, element("div", "ma-results", ...results));
}

const wordsOf = (card) =>
  [card[TITLE], card[DETAIL], card[TEXT], card[ERROR], ...(card[RESULTS] || []).map(wordsOf)].join("\n");
const folded = (text) => text.normalize().toLowerCase();

function turnTo(wanted) {
  const pages = Math.max(1, Math.ceil(shown.length / PAGE_SIZE));
  page = Math.min(Math.max(1, Math.floor(wanted) || 1), pages);
  byId("cards").replaceChildren(...shown.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(draw));
  byId("count").textContent = `${shown.length.toLocaleString("en")} of ${all.length.toLocaleString("en")}`;
  byId("page").value = page;
  byId("pages").textContent = pages.toLocaleString("en");
  byId("previous").disabled = page === 1;
  byId("next").disabled = page === pages;
  scrollTo(0, 0);
}

function filter() {
  const words = folded(byId("filter").value).split(/\s+/).filter(Boolean);
  const failedOnly = byId("failed").checked;
  if (words.length) searchable ??= all.map((card) => folded(wordsOf(card)));
  shown = all.filter((card, i) => (!failedOnly || card[ERROR]) && words.every((word) => searchable[i].includes(word)));
  turnTo(1);
}

byId("filter").oninput = byId("failed").onchange = filter;
byId("page").onchange = () => turnTo(Number(byId("page").value));
byId("previous").onclick = () => turnTo(page - 1);
byId("next").onclick = () => turnTo(page + 1);
filter();
