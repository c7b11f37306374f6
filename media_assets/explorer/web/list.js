// A list of any length, of which only what is in sight is asked for and drawn.
const PAGE = 60;
const GAP = 12;
// Browsers cap an element's height. In a longer list, dragging the bar jumps in proportion, except near the ends,
// while the wheel still moves pixel for pixel.
const TALLEST = 8e6;
const ENDS = 20e3;
const JUMP = 6e3;

function geometry(layout, width, cards) {
  const across = (least) => Math.max(1, Math.floor(width / least));
  if (layout === "table") return { columns: 1, height: innerWidth > 800 ? 104 : 124 };
  if (layout !== "grid") {
    const tiles = Math.max(2, ...cards.map((card) => card.parts?.length ?? 1));
    return { columns: across(tiles * 250), height: width < 600 ? 250 : 296 };
  }
  const columns = Math.max(2, across(220));
  return { columns, height: Math.round((width / columns) * 0.78) + 52 + GAP };
}

function useScroll(total, view) {
  const element = useRef();
  const at = useRef({ top: 0, shift: 0 }).current;
  const [, redraw] = useState();
  const excess = Math.max(0, total - TALLEST);
  const shiftAt = (place, length) => excess * clamp((place - ENDS) / (length - view - 2 * ENDS), 0, 1);
  function moveTo(offset) {
    offset = clamp(offset, 0, Math.max(0, total + 2 * GAP - view));
    element.current.scrollTop = offset - shiftAt(offset, total);
    at.top = element.current.scrollTop;
    at.shift = excess && offset - at.top;
    redraw({});
  }
  function onScroll({ target: { scrollTop: top } }) {
    const isAtEnd = top <= 0 || top >= total - excess - view;
    if (top === at.top) return;
    if (isAtEnd || Math.abs(top - at.top) > JUMP) at.shift = shiftAt(top, total - excess);
    at.top = top;
    redraw({});
    clearTimeout(at.rest);
    at.rest = setTimeout(() => excess && element.current && moveTo(at.top + at.shift), 300);
  }
  return { element, onScroll, moveTo, offset: at.top + at.shift, shift: at.shift, height: total - excess };
}

function Page({ address, number, from, to, first, draw }) {
  const { data, error } = useAnswer("cards", number ? { ...address, start: number * PAGE, count: PAGE } : null, 30);
  const cards = (number ? data : first)?.cards ?? [];
  const start = Math.max(from, number * PAGE);
  return Array.from({ length: Math.min(to, (number + 1) * PAGE) - start }, (_, step) => {
    const index = start + step;
    const card = cards[index % PAGE];
    const content = card ? draw(card) : error && html`<${Reason}>${error}<//>`;
    return html`<div class="slot" key=${index} data-index=${index}>${content}</div>`;
  });
}

function columnWidths({ cards, cells }, isFailures) {
  const width = (texts, least) => clamp(Math.max(...texts.map((text) => text?.length ?? 0)) * 8 + 36, least, 380);
  const names = cards.map((card) => card.title);
  const titles = width(names, 140) + (cards[0]?.change ? 70 : 0);
  const values = cells.map((name) =>
    width([`${name} ↓`, ...cards.flatMap((card) => [card.values[name], card.was?.[name]])], 80),
  );
  return [titles, ...(isFailures ? [380] : []), ...values].map((least) => `minmax(${least}px, ${least}fr)`).join(" ");
}

function Heading({ address, titles, cells, hasPictures }) {
  const sorter = (name, text = name) => {
    const isOn = address.sort == name;
    const href = link({ sort: name, descending: isOn && !address.descending ? 1 : null });
    return html`<a class="cell" href=${href}>${text}${isOn && name && (address.descending ? " ↓" : " ↑")}</a>`;
  };
  return html`
    <div class="row heading">
      ${hasPictures && html`<span />`} ${sorter(null, titles?.join(" · ") || "path")}
      ${address.tab === "failed" && html`<span class="cell">error</span>`} ${cells.map((name) => sorter(name))}
    </div>`;
}

// `opened` is the position of the item in the viewer, which the list keeps in sight behind it.
function List({ address, first, layout, opened }) {
  const [size, setSize] = useState();
  const { total, cells, group } = first;
  const { columns, height } = geometry(layout, size?.width ?? 0, first.cards);
  const view = size?.height ?? 0;
  const scroll = useScroll(Math.ceil(total / columns) * height, view);
  const { element, offset } = scroll;
  const kept = useRef({ index: history.state?.index ?? 0 }).current;
  const isTable = layout === "table";

  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setSize(contentRect));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);

  // Its place outlasts a change of width, Back and a reload.
  useLayoutEffect(() => size && scroll.moveTo((kept.index / columns) * height), [!size, columns, height]);
  useEffect(() => {
    if (size) kept.index = (offset / height) * columns;
    const isCurrent = () => encoded(pick(here(), LIST)) === encoded(address);
    const timer = setTimeout(() => isCurrent() && history.replaceState({ index: kept.index }, ""), 200);
    return () => clearTimeout(timer);
  }, [offset, location.hash]);

  function reveal(index) {
    const top = Math.floor(index / columns) * height;
    const lowest = top + height - view + (isTable ? 36 : GAP);
    scroll.moveTo(clamp(offset, Math.min(lowest, top), top));
    kept.focus = index;
  }
  useLayoutEffect(() => void (size && opened >= 0 && reveal(opened)), [opened, !size]);
  useEffect(() => {
    const focus = () => {
      const target = opened >= 0 ? null : element.current?.querySelector(`[data-index="${kept.focus}"] a`);
      target?.focus({ preventScroll: true });
      if (target) kept.focus = null;
    };
    const observer = new MutationObserver(focus); // its page may still be on its way
    observer.observe(element.current, { childList: true, subtree: true });
    focus();
    return () => observer.disconnect();
  });

  useListener(document, "keydown", (event) => {
    const sideways = layout === "grid" ? { ArrowLeft: -1, ArrowRight: 1 } : {};
    const screen = Math.max(1, Math.floor(view / height)) * columns;
    const steps = {
      ArrowUp: -columns,
      ArrowDown: columns,
      PageUp: -screen,
      PageDown: screen,
      Home: -total,
      End: total,
    };
    const step = { ...sideways, ...steps }[event.key];
    const leavesFilter = event.key === "ArrowDown" && event.target.type === "search";
    if (!step || "item" in here() || (isTyping(event) && !leavesFilter)) return;
    event.preventDefault();
    const at = kept.focus ?? event.target.closest(".slot")?.dataset.index;
    const top = Math.ceil(offset / height) * columns;
    reveal(clamp(at != null ? +at + step : event.key.startsWith("Arrow") ? top : top + step, 0, total - 1));
  });

  const firstRow = Math.max(0, Math.floor(offset / height) - 1);
  const lastRow = Math.ceil((offset + view) / height) + 1;
  const [from, to] = [firstRow * columns, size ? Math.min(total, lastRow * columns) : 0];
  const pages = Array.from(
    { length: Math.ceil(to / PAGE) - Math.floor(from / PAGE) },
    (_, step) => Math.floor(from / PAGE) + step,
  );
  const hasPictures = !!first.pictures || first.cards.some((card) => card.media);
  const showsValues = first.layout === "table" || isFound(address);
  const draw = (card) =>
    isTable
      ? html`<${Row} card=${card} cells=${cells} hasPictures=${hasPictures} />`
      : layout === "grid"
        ? html`<${Tile} card=${card} id=${card.id} href=${link({ item: card.id })} showsValues=${showsValues} />`
        : html`<${Strip} card=${card} group=${group} />`;
  const style = { "--row": `${height}px`, "--columns": columns };
  if (isTable) style["--cells"] = `${hasPictures ? "var(--row)" : ""} ${columnWidths(first, address.tab === "failed")}`;
  return html`
    <div class="list ma-${layout}" ref=${element} style=${style} tabindex="-1" onScroll=${scroll.onScroll}>
      ${isTable && html`<${Heading} titles=${first.titles} ...${{ address, cells, hasPictures }} />`}
      <div class="length" style=${{ height: `${scroll.height}px` }}>
        <div class="slots" style=${{ top: `${firstRow * height - scroll.shift}px` }}>
          ${pages.map((number) => html`<${Page} key=${number} ...${{ address, number, from, to, first, draw }} />`)}
        </div>
      </div>
    </div>`;
}
