// One card over its list: the item, or two side by side, with all that is known about it.
const FITTED = { scale: 1, x: 0.5, y: 0.5 };

const Failure = ({ error, traceback }) =>
  html`<p class="ma-error">${error}</p>${traceback && html`<pre>${traceback}</pre>`}`;

function Values({ card }) {
  const names = Object.keys(card.values ?? {});
  const entry = (name) => html`
    <dt>${name}</dt>
    <dd class=${card.values[name]?.length > 100 ? "long" : null}><${Value} card=${card} name=${name} /></dd>`;
  return html`<dl>${names.map(entry)}</dl>`;
}

function Pane({ card, ...view }) {
  const written =
    (card.error || card.values) &&
    html`
    <div class="reading" tabindex="0">${card.error && html`<${Failure} ...${card} />`}<${Values} card=${card} /></div>`;
  return html`
    <div class="pane">
      ${card.label && html`<span class="ma-label">${card.label}</span>`}
      ${card.media ? html`<${Player} card=${card} ...${view} />` : written || html`<${Reason}>Nothing<//>`}
    </div>`;
}

function About({ card, title, search }) {
  const { media } = card;
  const { home, path } = media;
  const facts = Object.entries(useFacts(media) ?? {}).filter(([, value]) => value !== null);
  const rounded = (value) => String(typeof value === "number" ? +value.toFixed(2) : value);
  const name = home ? html`<a href=${link({ ...home, item: path }, [])}>${home.set}: ${path}</a>` : path;
  const similar =
    search?.has_vectors && home.set === search.set && link({ at: home.at, set: home.set, like: path }, []);
  return html`
    <section>
      <h3>${title}</h3>
      ${card.error && html`<${Failure} ...${card} />`}
      <${Values} card=${card} />
      <dl>
        <dt>item</dt><dd>${name}</dd>
        <dt>type</dt><dd>${media.mime}, ${bytes(media.size)}</dd>
        ${facts.map(([name, value]) => html`<dt>${name}</dt><dd>${rounded(value)}</dd>`)}
        ${media.id && html`<dt>sha256</dt><dd><small>${media.id}</small></dd>`}
      </dl>
      ${fileOf(media) && html`<a class="button" href=${fileOf(media)} download=${path.split("/").pop()}>Download</a>`}
      ${similar && html`<a class="button" href=${similar}>Find similar</a>`}
    </section>`;
}

// A row with a key has a lineage of its own. Anything else has that of its item.
function Aside({ store, address, card, rowKey, pictured }) {
  const last = pictured.at(-1)?.media;
  const row = rowKey != null && { ...pick(address, ["set", "version"]), at: address.at ?? store.home, item: rowKey };
  const traced = !GALLERY && (row || (last && { ...last.home, item: last.path }));
  const about = (each) =>
    html`<${About} card=${each} title=${each.label ?? (card.parts ? each.title : "Details")} search=${store.search} />`;
  if (!(last || traced)) return null;
  return html`
    <aside tabindex="0">
      ${pictured.map(about)}${traced && html`<${Lineage} knownError=${card.error} ...${traced} />`}
    </aside>`;
}

function Stepper({ noun, at, total, previous, next }) {
  const step = (href, label, arrow) => html`
    <button aria-label="${label} ${noun}" aria-disabled=${!href}
      onClick=${() => href && go(href, true)}>${arrow}</button>`;
  return html`
    <span class="stepper">
      ${step(previous, "Previous", "‹")}
      <span><span class=${noun}>${noun}</span> ${counted(at)} of ${counted(total)}</span>
      ${step(next, "Next", "›")}
    </span>`;
}

const Zoom = ({ scale, scaled }) => html`
  <span class="stepper">
    <button aria-label="Zoom out" onClick=${scaled(0.5)}>−</button>
    <span class="scale">${scale}×</span>
    <button aria-label="Zoom in" onClick=${scaled(2)}>+</button>
  </span>`;

function stepsOf(name, at, total) {
  return { at, total, previous: at > 1 && link({ [name]: at - 1 }), next: at < total && link({ [name]: at + 1 }) };
}

function Viewer({ store, address, onPosition }) {
  const dialog = useRef();
  const [zoom, setZoom] = useState(FITTED);
  const { data = {}, error, key, isCurrent } = useAnswer("card", pick(address, [...LIST, "item"]));
  const { card, position } = data;
  useLayoutEffect(() => {
    dialog.current.showModal();
    return () => onPosition();
  }, []);
  useLayoutEffect(() => setZoom(FITTED), [key]);
  useLayoutEffect(() => onPosition(position), [position]);

  // Of several parts, the first stays in sight beside one of the others.
  const parts = card ? (card.parts ?? [card]) : [];
  const part = clamp(+address.part || 1, 1, parts.length - 1);
  const shown = parts.filter((each, number) => number === 0 || number === part);
  const pictured = shown.filter((each) => each.media);
  const pdf = pictured.find((each) => each.media.kind === "pdf")?.media;
  const pages = stepsOf("page", +address.page || pdf?.page, useFacts(pdf)?.pages);
  const to = (item) => link({ item, page: null, part: null });
  const [previous, next] = [data.previous, data.next].map((item) => isCurrent && item != null && to(item));
  const canZoom = pictured.some((each) => ["image", "pdf"].includes(each.media.kind));
  const scaled = (factor) => () => setZoom({ ...zoom, by: null, scale: clamp(zoom.scale * factor, 1, 16) });
  const close = () => go(to(null));

  useListener(document, "keydown", (event) => {
    const sideways = zoom.scale === 1 && { ArrowLeft: previous, ArrowRight: next };
    const href = { ...sideways, PageUp: pages.previous, PageDown: pages.next }[event.key];
    const factor = canZoom && { "+": 2, "=": 2, "-": 0.5, 0: 1 / 16 }[event.key];
    if (isTyping(event) || !(href || factor)) return;
    event.preventDefault();
    if (href) return go(href, true);
    scaled(factor)();
    dialog.current.querySelector(".zoomable")?.focus(); // so that the arrows move about in it
  });

  const view = { page: +address.page || undefined, zoom, setZoom };
  const body = html`
    <div class="body">
      <div class="stage">${shown.map((each) => html`<${Pane} card=${each} ...${view} />`)}</div>
      <${Aside} ...${{ store, address, card, pictured }} rowKey=${data.key} />
    </div>`;
  return html`
    <dialog class="viewer" ref=${dialog} aria-label=${card?.title} onClose=${close}>
      <header>
        <button aria-label="Close" onClick=${close}>✕</button>
        <h2><${Change} change=${card?.change} /> ${card?.title}</h2>
        ${canZoom && html`<${Zoom} scale=${zoom.scale} scaled=${scaled} />`}
        ${pages.total > 1 && html`<${Stepper} noun="page" ...${pages} />`}
        ${parts.length > 2 && html`<${Stepper} noun="part" ...${stepsOf("part", part, parts.length - 1)} />`}
        ${position >= 0 && html`<${Stepper} noun="item" at=${position + 1} total=${data.total} ...${{ previous, next }} />`}
      </header>
      ${error ? html`<${Notice} error=${error} />` : body}
    </dialog>`;
}
