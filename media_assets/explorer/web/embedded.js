// A gallery answers the server's questions from its own cards.
const MOST_FOLDERS = 200;
const folded = (text) =>
  text
    .normalize("NFD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();
const withParts = (card) => [card, ...(card.parts ?? [])];
const fieldsOf = (card) =>
  Object.assign(
    {},
    ...withParts(card)
      .reverse()
      .map((each) => ({ ...(each.media && pick(each.media, ["mime", "size"])), ...each.values })),
    { path: card.title },
  );
const typeOf = (card) => card.change ?? card.media?.mime ?? "";
const wordsOf = (card) =>
  (card.words ??= folded(
    withParts(card)
      .flatMap((each) => [
        each.title,
        each.media?.mime,
        each.error,
        ...Object.values({ ...each.values }),
        ...Object.values({ ...each.was }),
      ])
      .join("\n"),
  ));

function ordered(one, other) {
  const difference = String(one).trim() && String(other).trim() ? one - other : NaN;
  return difference || (difference === 0 && String(one).length < 16 ? 0 : one < other ? -1 : +(one > other));
}

const isEmpty = (value) => ["", "[]"].includes(value ?? "");
const comparing = (holds) => (value, wanted) => value != null && holds(ordered(value, wanted));
const TESTS = {
  contains: (value, wanted) => folded(String(value ?? "")).includes(folded(wanted)),
  "=": comparing((order) => order === 0),
  "!=": (value, wanted) => !TESTS["="](value, wanted),
  "<": comparing((order) => order < 0),
  "<=": comparing((order) => order <= 0),
  ">": comparing((order) => order > 0),
  ">=": comparing((order) => order >= 0),
  "is empty": isEmpty,
  "is not empty": (value) => !isEmpty(value),
};

function tallied(names) {
  const counts = new Map();
  for (const name of names) if (name) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts].sort(([one], [other]) => (one < other ? -1 : 1));
}

function sectionAt(address) {
  const section = GALLERY.sets.find((each) => each.name === address.set);
  if (!section) throw new Error("This gallery has no such set.");
  if (address.tab !== "failed") return section;
  const isPaired = section.failures.some((card) => card.parts);
  return { cards: section.failures, layout: isPaired ? "strips" : "table", cells: [] };
}

let lastSelection = {};
function selection(address) {
  const key = encoded(pick(address, LIST));
  if (lastSelection.key === key) return lastSelection.cards;
  const words = folded(address.words ?? "")
    .split(/\s+/)
    .filter(Boolean);
  const tests = address.where.map((each) => JSON.parse(each));
  let cards = sectionAt(address).cards.filter(
    (card) =>
      card.title.startsWith(address.folder ?? "") &&
      typeOf(card).startsWith(address.type ?? "") &&
      words.every((word) => wordsOf(card).includes(word)) &&
      tests.every(([name, test, wanted]) => TESTS[test](fieldsOf(card)[name], String(wanted))),
  );
  const sign = address.descending ? -1 : 1;
  if (address.sort) {
    const keyed = cards.map((card) => [fieldsOf(card)[address.sort], card]);
    keyed.sort(([one], [other]) => (one == null) - (other == null) || sign * ordered(one, other));
    cards = keyed.map(([, card]) => card);
  } else if (address.descending) cards.reverse();
  return (lastSelection = { key, cards }).cards;
}

const embedded = {
  store: () => GALLERY,
  summary: (address) => ({ changes: sectionAt(address).changes }),
  cards(address) {
    const section = sectionAt(address);
    const cards = selection(address);
    const { start, count } = address;
    return { ...section, count: section.cards.length, total: cards.length, cards: cards.slice(start, start + count) };
  },
  facets(address) {
    const { cards } = sectionAt(address);
    const folder = address.folder ?? "";
    const within = cards.filter((card) => card.title.startsWith(folder)).map((card) => card.title.slice(folder.length));
    return {
      columns: [...new Set(["path", ...cards.slice(0, 2000).flatMap((card) => Object.keys(fieldsOf(card)))])],
      types: Object.fromEntries(tallied(cards.map(typeOf))),
      folders: tallied(within.map((path) => path.slice(0, Math.max(0, path.indexOf("/"))))).slice(0, MOST_FOLDERS),
    };
  },
  card(address) {
    const cards = selection(address);
    const position = cards.findIndex((card) => card.id === address.item);
    if (position < 0) throw new Error("This list has no such item.");
    return {
      card: cards[position],
      position,
      total: cards.length,
      previous: cards[position - 1]?.id,
      next: cards[position + 1]?.id,
    };
  },
};
