// Describes elements as values, and brings the page into line with them. Nodes that stay are changed in place, which
// keeps focus, selection and scroll. Text only ever becomes a text node, so nothing that a user wrote is parsed.

/**
 * @typedef {string | number | boolean | null | undefined} Attribute
 * @typedef {{[name: string]: Attribute | ((event: Event) => void) | Record<string, string>}} Props
 *   `key` tells siblings apart, `style` is an object, a function listens for the event `on…`,
 *   and `foreign` marks an element whose children someone else looks after.
 * @typedef {{tag: string, props: Props, children: (View | string)[]}} View
 * @typedef {View | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child
 */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/**
 * @param {string} tag as in "a" or "span.badge.small"
 * @param {Props | null} [props]
 * @param {Child[]} children
 * @returns {View}
 */
export function h(tag, props, ...children) {
  const [name, ...classes] = tag.split(".");
  const all = { ...props };
  if (classes.length > 0) all.class = [...classes, all.class].filter(Boolean).join(" ");
  // A child that is left out holds its place as empty text, so that its siblings keep their nodes.
  return { tag: name, props: all, children: children.flat(2).map(placed) };
}

/** @param {Leaf} child */
function placed(child) {
  return typeof child === "number" ? String(child) : child || "";
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  reconcile(parent, children.flat(2).map(placed));
}

/**
 * @param {Element} parent
 * @param {(View | string)[]} views
 */
function reconcile(parent, views) {
  const keys = views.map(keyOf);
  const wanted = new Set(keys);
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  [...parent.childNodes].forEach((node, i) => {
    const key = keyOf(drawn.get(node) ?? (node instanceof Text ? "" : h("unknown")), i);
    if (wanted.has(key) && !kept.has(key)) kept.set(key, node);
    else node.remove();
  });
  let next = parent.firstChild;
  views.forEach((view, i) => {
    const node = kept.get(keys[i]) ?? create(parent, view);
    kept.delete(keys[i]);
    if (typeof view !== "string") update(/** @type {HTMLElement} */ (node), view);
    else if (node.textContent !== view) node.textContent = view;
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

/**
 * @param {View | string} view
 * @param {number} place
 */
function keyOf(view, place) {
  if (typeof view === "string") return `#${place}`;
  return view.props.key === undefined ? `${view.tag}#${place}` : `${view.tag}=${view.props.key}`;
}

/**
 * @param {Element} parent
 * @param {View | string} view
 */
function create(parent, view) {
  if (typeof view === "string") return document.createTextNode("");
  return view.tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
}

/**
 * @param {HTMLElement} element
 * @param {View} view
 */
function update(element, view) {
  const before = drawn.get(element)?.props ?? {};
  drawn.set(element, view);
  for (const name of Object.keys({ ...before, ...view.props })) {
    const value = view.props[name];
    if (value === before[name] || name === "key" || name === "foreign") continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), dispatch);
    else if (name === "style") restyle(element, before.style, value);
    else if (value === false || value === null || value === undefined) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  if (!view.props.foreign) reconcile(element, view.children);
}

/**
 * @param {HTMLElement} element
 * @param {Props[string]} before
 * @param {Props[string]} now
 */
function restyle(element, before, now) {
  const rules = typeof now === "object" && now ? now : {};
  for (const name of Object.keys({ ...(typeof before === "object" ? before : {}), ...rules })) element.style.setProperty(name, rules[name] ?? "");
}

/** @param {Event} event */
function dispatch(event) {
  const listener = drawn.get(/** @type {Node} */ (event.currentTarget))?.props[`on${event.type}`];
  if (typeof listener === "function") listener(event);
}

/**
 * Finds an element that is known to be there.
 * @param {string} id
 */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}
