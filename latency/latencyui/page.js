"use strict";
(() => {
  const byId = (id) => document.getElementById(id);
  const page = byId("page"), tip = byId("tip"), stale = byId("stale");

  function explain(event) {
    const text = event.target.closest?.("[data-tip]")?.dataset.tip;
    tip.hidden = !text;
    if (!text) return;
    tip.textContent = text;
    tip.style.left = "0";
    const room = document.documentElement.clientWidth - tip.offsetWidth - 4, above = event.clientY - tip.offsetHeight - 10;
    tip.style.left = Math.max(0, Math.min(event.clientX + 12, room)) + "px";
    tip.style.top = (above > 0 ? above : event.clientY + 20) + "px";
  }
  addEventListener("pointermove", explain);
  addEventListener("pointerdown", explain);
  addEventListener("scroll", () => { tip.hidden = true; }, true);
  if (!page.dataset.refresh) return; // a saved page

  // patch makes the old node look like the fresh one, and keeps the nodes that it can, so that
  // focus, typing, scroll positions and open requests survive.
  function patch(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const named = new Map([...old.children].filter((n) => n.id).map((n) => [n.id, n]));
    const unnamed = {};
    for (const n of old.childNodes) if (!n.id) (unnamed[n.nodeName] ??= []).push(n);
    const wanted = [...fresh.childNodes].map((n) => {
      const match = n.id ? named.get(n.id) : unnamed[n.nodeName]?.shift();
      if (match) patch(match, n);
      return match ?? n;
    });
    const kept = new Set(wanted);
    for (const n of [...old.childNodes]) {
      if (!kept.has(n) && !linger(n)) n.remove();
    }
    let next = old.firstChild;
    for (const n of wanted) {
      while (next && !kept.has(next)) next = next.nextSibling;
      if (n === next) next = next.nextSibling;
      else old.insertBefore(n, next);
    }
  }

  function searchInURL() {
    const query = new URLSearchParams(location.search);
    return query.get("trace") ?? query.get("request");
  }
  let searchShown = searchInURL();

  // linger cuts a node that has left the page down to the requests that are open in it, if any.
  function linger(node) {
    const open = ".request[open]";
    if (node.nodeType !== Node.ELEMENT_NODE || (node.closest("#found") && searchInURL() !== searchShown)) return false;
    if (node.matches(open)) {
      node.classList.add("gone");
      return true;
    }
    if (!node.querySelector(open)) return false;
    for (const child of [...node.children]) {
      if (!child.matches(".head") && !linger(child)) child.remove();
    }
    return true;
  }

  // show patches the page, and scrolls so that what the reader is looking at stays where it is.
  function show(fresh) {
    const top = (n) => n.getBoundingClientRect().top;
    const inSight = (n) => n.getBoundingClientRect().bottom > 0 && top(n) < innerHeight;
    const marks = [...page.querySelectorAll(".request[open]"), ...page.querySelectorAll("section[id], #report")];
    const places = scrollY > 0 ? marks.filter(inSight).map((n) => [n, top(n)]) : [];
    const focused = document.activeElement;
    patch(page, fresh);
    const searched = searchInURL() !== searchShown;
    searchShown = searchInURL();
    if (focused !== document.activeElement) focused.focus({ preventScroll: true });
    const [mark, was] = places.find(([n]) => n.isConnected) ?? [];
    if (searched && searchShown) scrollTo(0, 0);
    else if (mark) scrollBy(0, top(mark) - was);
  }

  let pending, timer, loaded = new Date();
  function load() {
    clearTimeout(timer);
    pending?.abort();
    const request = (pending = new XMLHttpRequest());
    request.open("GET", location.href);
    request.responseType = "document";
    request.timeout = 10000;
    request.onload = request.onerror = request.ontimeout = () => {
      const fresh = request.status === 200 && request.response?.getElementById("page");
      stale.hidden = Boolean(fresh);
      if (fresh) {
        loaded = new Date();
        document.title = request.response.title;
        show(fresh);
      } else {
        const why = request.status ? `The server answers ${request.status} without the page` : "The server does not answer";
        stale.textContent = `${why}. These figures are from ${loaded.toISOString().slice(11, 19)} UTC.`;
      }
      wait();
    };
    request.send();
  }

  // Selected text is left alone until it has been copied.
  const due = () => (page.dataset.refresh === "on" || !stale.hidden) && !document.hidden && getSelection().isCollapsed;
  function wait() {
    timer = setTimeout(() => (due() ? load() : wait()), 5000);
  }
  function go(url) {
    history.pushState(null, "", url);
    load();
  }

  page.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || link.closest("footer") || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  });
  page.addEventListener("submit", (event) => {
    event.preventDefault();
    const url = new URL(location.href), id = event.target.trace.value.trim();
    url.searchParams.delete("request");
    if (id) url.searchParams.set("trace", id);
    else url.searchParams.delete("trace");
    go(url);
  });
  addEventListener("popstate", load);
  document.addEventListener("selectionchange", () => document.body.classList.toggle("held", !getSelection().isCollapsed));
  document.addEventListener("visibilitychange", () => due() && load());
  wait();
})();
