// A card as a tile, as a strip of tiles or as a row of a table.
const TILE_PIXELS = 512;
const ROW_PIXELS = 256;
const EXCERPT_BYTES = 600;
const STRIP_TILES = 24;

// The item's name stands beside a decoder's message already.
const Reason = ({ children: text }) => {
  const brief = [text]
    .flat()
    .join("")
    .replace(/^Cannot decode .*? as ([\w ]+): /s, "Not readable as $1: ");
  return html`<p class="ma-reason" title=${brief}>${brief}</p>`;
};
const Change = ({ change }) => change && html`<span class="badge ${change}">${change}</span>`;

// The first of `sources` that loads. If none does, the last says why.
function Picture({ sources, alt = "" }) {
  const [failed, setFailed] = useState(0);
  const image = useRef();
  const source = sources[failed];
  const last = sources.at(-1);
  const why = useLoaded(!source && !GALLERY && last, (signal) => fetched(last, { signal }));
  useLayoutEffect(() => {
    const shown = image.current;
    return () => shown?.removeAttribute("src"); // or the browser goes on asking for what was scrolled past
  }, []);
  if (source)
    return html`<img ref=${image} src=${source} alt=${alt} draggable=${false} onError=${() => setFailed(failed + 1)} />`;
  return html`<${Reason}>${why.error ?? "The picture could not be loaded."}<//>`;
}

function Text({ media, most }) {
  const url = !GALLERY && media.size && fileOf(media);
  const { data, error } = useLoaded(url, async (signal) => {
    const start = new Uint8Array(
      await (await fetched(url, { signal, headers: { Range: `bytes=0-${most - 1}` } })).arrayBuffer(),
    );
    const encoding = { 255254: "utf-16le", 254255: "utf-16be" }[start.slice(0, 2).join("")] ?? "utf-8";
    return new TextDecoder(encoding).decode(start, { stream: true }) + (media.size > most ? "…" : "");
  });
  return error ? html`<${Reason}>${error}<//>` : html`<pre>${media.text?.slice(0, Math.max(most, 1e3)) ?? data}</pre>`;
}

function Face({ media, size = TILE_PIXELS }) {
  if (media.reason) return html`<${Reason}>${media.reason}<//>`;
  if (media.kind === "file") return html`<${Reason}>There is no picture of ${media.mime}.<//>`;
  if (media.kind === "text") return html`<${Text} key=${media.id} media=${media} most=${EXCERPT_BYTES} />`;
  const source = pictureOf(media, size);
  return html`<${Picture} key=${source} sources=${[source]} />`;
}

function Frame({ media, size }) {
  if (!media) return html`<div class="ma-frame"><${Reason}>No such item<//></div>`;
  const mark = { video: "▶\ufe0e", audio: "♪", pdf: media.page > 1 ? `p. ${media.page}` : "PDF" }[media.kind];
  return html`
    <div class="ma-frame">
      <${Face} media=${media} size=${size} />${mark && html`<span class="mark">${mark}</span>`}
    </div>`;
}

const shownValue = (text) => (text === null ? html`<i>null</i>` : text);
const Value = ({ card, name }) =>
  card.was && Object.hasOwn(card.was, name)
    ? html`<del>${shownValue(card.was[name])}</del> <ins>${shownValue(card.values[name])}</ins>`
    : shownValue(card.values?.[name]);

function Tile({ card, href, id, heading, showsValues = true }) {
  const { media, title, error, label } = card;
  const names = showsValues ? Object.keys(card.values ?? {}) : [];
  const isAbsent = !(media || title || error || names.length);
  const isItem = media && card.id === media.path;
  return html`
    <a class="ma-tile ${error ? "ma-failed" : ""} ${isAbsent ? "ma-absent" : ""}" href=${href} data-id=${id} title=${title}>
      ${label && html`<span class="ma-label">${label}</span>`}
      ${media && html`<${Frame} media=${media} />`}
      <div class="ma-caption">
        ${title && title !== heading && html`<b><bdi>${title}</bdi></b>`}
        ${isItem && html`<small>${media.mime} · ${bytes(media.size)}</small>`}
        ${error && html`<p class="ma-error">${error}</p><pre>${card.traceback}</pre>`}
        ${names.map((name) => html`<p><i>${name}:</i> <${Value} card=${card} name=${name} /></p>`)}
        ${isAbsent && html`<small>Nothing</small>`}
      </div>
    </a>`;
}

function Strip({ card, group }) {
  const open = (part) => link({ item: card.id, part: part > 1 ? part : null });
  const parts = (card.parts ?? [card]).slice(0, STRIP_TILES);
  const more = card.more ?? card.parts?.length - parts.length;
  const all = card.more ? link({ group: "", where: [JSON.stringify([group, "=", card.title])] }) : open(parts.length);
  return html`
    <section class="entry" data-id=${card.id} aria-label=${card.title}>
      <h3><${Change} change=${card.change} /><span>${card.title}</span></h3>
      <div class="ma-strip">
        ${parts.map((part, number) => html`<${Tile} card=${part} heading=${!group && card.title} href=${open(number)} />`)}
        ${more > 0 && html`<a class="ma-tile ma-absent" href=${all}>and ${counted(more)} more</a>`}
      </div>
    </section>`;
}

const Row = ({ card, cells, hasPictures }) => html`
  <a class="row" href=${link({ item: card.id })} data-id=${card.id}>
    ${hasPictures && html`<${Frame} media=${card.media} size=${ROW_PIXELS} />`}
    <div class="cell title"><p><${Change} change=${card.change} /> <b>${card.title}</b></p></div>
    ${card.error && html`<div class="cell"><p class="ma-error">${card.error}</p></div>`}
    ${cells.map((name) => html`<div class="cell"><p data-name=${name}><${Value} card=${card} name=${name} /></p></div>`)}
  </a>`;
