// One item, large: a picture or a page that zooms, video, sound or text.
const NATIVE = /^image\/(jpeg|png|gif|webp|avif|bmp)$/;
const LARGE_PIXELS = 2048;
const ZOOMED_PIXELS = 6000;
const TEXT_BYTES = 2e6;
const PART_S = 5;
const VIDEO_CODEC = "avc1.42E01F";
const AUDIO_CODEC = "mp4a.40.2"; // as in conversion.py

function useFacts(media) {
  const url = !GALLERY && media && !["text", "file"].includes(media.kind) && urlOf(media, "facts");
  const { data, isCurrent } = useLoaded(url, async (signal) => (await fetched(url, { signal })).json());
  return isCurrent ? data : undefined;
}

// `zoom` has a scale and the point of the picture that is at the centre. Panes side by side share it.
function Zoomable({ media, page, zoom, setZoom }) {
  const pane = useRef();
  const drag = useRef({}).current;
  const isNative = NATIVE.test(media.mime) && media.size < 50e6;
  const size = zoom.scale > 1 ? ZOOMED_PIXELS : LARGE_PIXELS;
  const sources = [isNative && fileOf(media), pictureOf(media, size, page)].filter(Boolean);
  useLayoutEffect(() => {
    const { clientWidth, clientHeight, scrollWidth, scrollHeight } = pane.current;
    if (zoom.by !== pane)
      pane.current.scrollTo(zoom.x * scrollWidth - clientWidth / 2, zoom.y * scrollHeight - clientHeight / 2);
    drag.placed = [pane.current.scrollLeft, pane.current.scrollTop].join();
  }, [zoom]);
  function pointAt(x, y) {
    const { scrollLeft, scrollTop, scrollWidth, scrollHeight } = pane.current;
    return { x: (scrollLeft + x) / scrollWidth, y: (scrollTop + y) / scrollHeight };
  }
  function onScroll({ target: { scrollLeft, scrollTop, clientWidth, clientHeight } }) {
    if (pane.current && drag.placed !== [scrollLeft, scrollTop].join())
      setZoom({ ...zoom, ...pointAt(clientWidth / 2, clientHeight / 2), by: pane });
  }
  function onClick({ clientX, clientY }) {
    const { left, top } = pane.current.getBoundingClientRect();
    if (drag.moved < 5) setZoom({ scale: zoom.scale > 1 ? 1 : 4, ...pointAt(clientX - left, clientY - top) });
  }
  function onMouseMove({ buttons, movementX, movementY }) {
    if (!buttons) return;
    drag.moved += Math.hypot(movementX, movementY);
    pane.current.scrollBy(-movementX, -movementY);
  }
  return html`
    <div class="zoomable ${zoom.scale > 1 ? "zoomed" : ""}" ref=${pane} tabindex="0" role="img" aria-label=${media.path}
      onMouseDown=${() => (drag.moved = 0)} ...${{ onScroll, onClick, onMouseMove }}>
      <div style=${{ width: `${100 * zoom.scale}%`, height: `${100 * zoom.scale}%` }}>
        <${Picture} key=${`${media.id ?? media.picture} ${page}`} sources=${sources} />
      </div>
    </div>`;
}

// Gives a player the parts that the server converts, a little ahead of where it plays.
async function feed(player, media, facts, signal) {
  const source = new MediaSource();
  const next = (target, type) => new Promise((done) => target.addEventListener(type, done, { once: true }));
  const codecs = [facts.width && VIDEO_CODEC, (facts.has_audio ?? true) && AUDIO_CODEC].filter(Boolean);
  player.src = URL.createObjectURL(source);
  await next(source, "sourceopen");
  const buffer = source.addSourceBuffer(`video/mp4; codecs="${codecs}"`);
  let parts = Math.ceil((facts.duration_s ?? Infinity) / PART_S);
  let added = new Set();
  source.duration = facts.duration_s ?? Infinity;
  player.onseeking = () => added.clear(); // the browser drops parts as it likes
  while (!signal.aborted) {
    const now = Math.floor(player.currentTime / PART_S);
    const part = [now, now + 1, now + 2].find((each) => each < parts && !added.has(each));
    if (part === undefined) {
      if (now + 3 >= parts && source.readyState === "open") source.endOfStream();
      await new Promise((resolve) => setTimeout(resolve, 200));
      continue;
    }
    const data = await (await fetched(urlOf(media, "part", { page: part + 1 }), { signal })).arrayBuffer();
    if (!data.byteLength) parts = part;
    buffer.timestampOffset = part * PART_S;
    buffer.appendBuffer(data);
    await next(buffer, "updateend");
    added.add(part);
  }
}

function Playable({ media, startsAt }) {
  const player = useRef();
  const [isForeign, setForeign] = useState(false);
  const facts = useFacts(media);
  const converts = isForeign && !GALLERY;
  const { error } = useLoaded(converts && "converted", async (signal) =>
    feed(player.current, media, await (await fetched(urlOf(media, "facts"), { signal })).json(), signal),
  );
  // With a codec that it lacks, a browser may play the sound alone and raise no error.
  const check = () => facts?.width && player.current?.readyState && !player.current.videoWidth && setForeign(true);
  useEffect(() => void check(), [facts]);
  const why =
    error ??
    (!fileOf(media)
      ? "To play it, write the gallery with --media."
      : isForeign && GALLERY && "This browser cannot play it. Download it.");
  function onLoadedMetadata({ target }) {
    if (startsAt) target.currentTime = startsAt;
    check();
  }
  return html`
    <div class="playable">
      ${(media.kind === "audio" || why) && html`<${Frame} media=${media} />`}
      ${
        why
          ? html`<${Reason}>${why}<//>`
          : html`
        <${media.kind} key=${converts} ref=${player} controls playsinline preload="metadata"
          src=${converts ? undefined : fileOf(media)} onError=${() => setForeign(true)} ...${{ onLoadedMetadata }} />`
      }
    </div>`;
}

function Player({ card: { media, values }, ...view }) {
  const key = media.id ?? media.path;
  if (media.reason || media.kind === "file") return html`<${Face} media=${media} />`;
  if (media.kind === "text")
    return html`<div class="reading" tabindex="0"><${Text} key=${key} media=${media} most=${TEXT_BYTES} /></div>`;
  if (["image", "pdf"].includes(media.kind))
    return html`<${Zoomable} media=${media} ...${view} page=${media.kind === "pdf" ? (view.page ?? media.page) : 1} />`;
  const startsAt = Number(values?.time_s ?? values?.start_s) || 0;
  return html`<${Playable} key=${key + startsAt} media=${media} startsAt=${startsAt} />`;
}
