// One card over its list: the item, or two side by side, with all that is known about it.
const FITTED = { scale: 1, x: 0.5, y: 0.5 };

const itemLink = ({ at, set, version }, item) => link({ at: at ?? here().at, set, version, item }, []);
const Failure = ({ error, traceback }) => html`<p class="ma-error">${error}</p>${traceback && html`<pre>${traceback}</pre>`}`;

function Values({ card }) {
  const names = Object.keys(card.values ?? {});
  return html`<dl>${names.map((name) => html`<dt>${name}</dt><dd><${Value} card=${card} name=${name} /></dd>`)}</dl>`;
}

function Pane({ card, ...view }) {
  const content = card.media ? html`<${Player} card=${card} ...${view} />`
    : card.error || card.values ? html`<div class="reading" tabindex="0">${card.error && html`<${Failure} ...${card} />`}<${Values} card=${card} /></div>`
    : html`<${Reason}>Nothing<//>`;
  return html`<div class="pane">${card.label && html`<span class="ma-label">${card.label}</span>`}${content}</div>`;
}

function About({ card, isAlone, search }) {
  const { media } = card, facts = Object.entries(useFacts(media) ?? {}).filter(([, value]) => value !== null);
  const file = fileOf(media), rounded = (value) => String(typeof value === "number" ? +value.toFixed(2) : value);
  return html`
    <section>
      <h3>${card.label ?? (isAlone ? "Details" : card.title)}</h3>
      ${card.error && html`<${Failure} ...${card} />`}
      <${Values} card=${card} />
      <dl>
        <dt>item</dt><dd>${media.home ? html`<a href=${itemLink(media.home, media.path)}>${media.home.set}: ${media.path}</a>` : media.path}</dd>
        <dt>type</dt><dd>${media.mime}, ${bytes(media.size)}</dd>
        ${facts.map(([name, value]) => html`<dt>${name}</dt><dd>${rounded(value)}</dd>`)}
        ${media.id && html`<dt>sha256</dt><dd><small>${media.id}</small></dd>`}
      </dl>
      ${file && html`<a class="button" href=${file} download=${media.path.split("/").pop()}>Download</a>`}
      ${search?.has_vectors && media.home.set === search.set &&
        html`<a class="button" href=${link({ at: media.home.at, set: search.set, like: media.path }, [])}>Find similar</a>`}
    </section>`;
}

function Stepper({ noun, at, total, previous, next }) {
  const step = (href, label, arrow) => html`
    <button aria-label="${label} ${noun}" aria-disabled=${!href} onClick=${() => href && go(href, true)}>${arrow}</button>`;
  return html`<span class="stepper">${step(previous, "Previous", "‹")}<span><span class=${noun}>${noun}</span> ${counted(at)} of ${counted(total)}</span>${step(next, "Next", "›")}</span>`;
}

function Viewer({ store, address, onPosition }) {
  const dialog = useRef(), [zoom, setZoom] = useState(FITTED);
  const { data = {}, error, key, isCurrent } = useAnswer("card", pick(address, [...LIST, "item"])), { card, position } = data;
  useLayoutEffect(() => (dialog.current.showModal(), () => onPosition()), []);
  useLayoutEffect(() => (setZoom(FITTED), onPosition(position ?? undefined)), [key, position]);

  const parts = card?.parts, part = clamp(+address.part || 1, 1, (parts?.length ?? 2) - 1);
  const shown = parts ? [...new Set([parts[0], parts[part] ?? parts[0]])] : card ? [card] : [], pictured = shown.filter((each) => each.media);
  const pdf = pictured.find((each) => each.media.kind === "pdf")?.media, pages = useFacts(pdf)?.pages;
  const last = pictured.at(-1)?.media, row = data.key != null && { ...pick(address, ["at", "set", "version"]), item: data.key };
  const traced = !GALLERY && (row || (last && { ...last.home, item: last.path }));
  const page = +address.page || pdf?.page;
  const to = (item) => isCurrent && item != null && link({ item, page: null, part: null });
  const within = (name, at, total) => ({ at, total, previous: at > 1 && link({ [name]: at - 1 }), next: at < total && link({ [name]: at + 1 }) });
  const items = { at: position + 1, total: data.total, previous: to(data.previous), next: to(data.next) }, paging = within("page", page, pages);
  const scaled = (factor) => () => setZoom({ ...zoom, by: null, scale: clamp(zoom.scale * factor, 1, 16) });
  const close = () => go(link({ item: null, page: null, part: null }));

  function onKeyDown(event) {
    const move = (href) => href && (() => go(href, true)), isFitted = zoom.scale === 1;
    const action = {
      "+": scaled(2), "=": scaled(2), "-": scaled(0.5), 0: scaled(0),
      ArrowLeft: isFitted && move(items.previous), ArrowRight: isFitted && move(items.next),
      PageUp: move(paging.previous), PageDown: move(paging.next),
    }[event.key];
    if (action && !isTyping(event)) event.preventDefault(), action();
  }
  useListener(document, "keydown", onKeyDown);

  return html`
    <dialog class="viewer" ref=${dialog} aria-label=${card?.title} onClose=${close}>
      <header>
        <button aria-label="Close" onClick=${close}>✕</button>
        <h2><${Change} change=${card?.change} /> ${card?.title}</h2>
        ${pictured.some((each) => ["image", "pdf"].includes(each.media.kind)) && html`
          <span class="stepper">
            <button aria-label="Zoom out" onClick=${scaled(0.5)}>−</button><span class="scale">${+zoom.scale.toFixed(1)}×</span><button aria-label="Zoom in" onClick=${scaled(2)}>+</button>
          </span>`}
        ${pages > 1 && html`<${Stepper} noun="page" ...${paging} />`}
        ${parts?.length > 2 && html`<${Stepper} noun="part" ...${within("part", part, parts.length - 1)} />`}
        ${position != null && html`<${Stepper} noun="item" ...${items} />`}
      </header>
      ${error ? html`<${Notice} error=${error} />` : html`
        <div class="body">
          <div class="stage">${shown.map((each) => html`<${Pane} card=${each} page=${+address.page || undefined} zoom=${zoom} setZoom=${setZoom} />`)}</div>
          ${(pictured.length > 0 || traced) && html`
            <aside tabindex="0">
              ${pictured.map((each) => html`<${About} card=${each} isAlone=${!parts} search=${store.search} />`)}
              ${traced && html`<${Lineage} home=${store.home} ...${traced} />`}
            </aside>`}
        </div>`}
    </dialog>`;
}
