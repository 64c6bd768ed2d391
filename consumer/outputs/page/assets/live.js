// Keeps a live view current in place, and turns it grey when that fails.
if (document.getElementById("page").dataset.every) {
  const page = document.getElementById("page"), PATIENCE = 10000, WHILE_HIDDEN = 30000;
  const policy = own => own.querySelector("meta[http-equiv]")?.content;
  const away = Object.assign(document.createElement("p"), { id: "away", role: "alert", hidden: true });
  let answeredAt = Date.now(), askedAt = answeredAt, title = document.title, failures = 0, took = 0, isAsking = false;
  page.before(away);

  function spoken(milliseconds) {
    const seconds = Math.max(0, Math.round(milliseconds / 1000));
    const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
    return `${Math.round(seconds / size)}${unit}`;
  }

  function keyed(parent) {
    const seen = new Map();
    return new Map([...parent.childNodes].map(node => {
      const kind = `${node.nodeName} ${node.id || node.dataset?.key || node.classList?.[0] || ""}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return [`${kind} ${seen.get(kind)}`, node];
    }));
  }

  // Only what differs is touched, so focus, selection, scrolling and what was typed all stay.
  function update(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.data !== fresh.data) old.data = fresh.data;
      return;
    }
    if (old.isEqualNode(fresh)) return;
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const had = keyed(old), wanted = keyed(fresh), held = [document.activeElement, getSelection().anchorNode];
    for (const [key, node] of had) if (!wanted.has(key)) node.remove();
    let next = old.firstChild;
    for (const [key, node] of wanted) {
      const own = had.get(key) ?? node;
      if (own !== node) update(own, node);
      // A node that is moved loses its focus, so the others make way.
      while (own.parentNode === old && own !== next && held.some(inner => own.contains(inner))) {
        next = next.nextSibling;
        next.previousSibling.remove();
      }
      if (own === next) next = next.nextSibling;
      else old.insertBefore(own, next);
    }
  }

  async function refresh() {
    isAsking = true;
    askedAt = Date.now();
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      const view = fresh.querySelector("#page[data-every]");
      if (!view) throw new Error("a proxy has answered");
      if (policy(fresh) !== policy(document)) return location.reload(); // The service was upgraded.
      update(page, view);
      [answeredAt, title, failures, took] = [askedAt, fresh.title, 0, Date.now() - askedAt];
    } catch {
      failures += 1;
    }
    isAsking = false;
    showAge();
  }

  // A service that is slow to answer has many readers, and each of them asks less often.
  const pause = () => Math.max(Number(page.dataset.every), Math.min(3 * took, 2 * PATIENCE));

  function showAge() {
    const silence = Date.now() - answeredAt, age = spoken(Number(page.dataset.age ?? 0) + silence);
    const isAway = failures > 1 || silence > pause() + PATIENCE;
    if (isAway && away.hidden) {
      const since = new Date(answeredAt).toLocaleTimeString();
      away.textContent = `No answer from the service since ${since}. What is below may no longer be true. Still trying.`;
    }
    away.hidden = !isAway;
    page.classList.toggle("away", isAway);
    document.title = (failures > 1 ? "No answer · " : "") + title;
    if (page.dataset.age) document.getElementById("age").textContent = `Figures are ${age} old`;
  }

  function tick() {
    const wait = document.hidden ? WHILE_HIDDEN : failures ? 2000 : pause();
    if (!isAsking && Date.now() - askedAt >= wait) refresh();
    showAge();
  }

  // Older notifications name an incident or an alert in the fragment, which the service never sees.
  const [, named] = location.hash.match(/^#(?:incident|alert)-(\w+)$/) ?? [];
  const query = new URLSearchParams(location.search);
  if (named && !query.has("incident")) {
    query.set("incident", named);
    location.replace(`?${query}${location.hash}`);
  }
  setInterval(tick, 1000);
  document.addEventListener("visibilitychange", tick);
}
