"use strict";
// This script adds tooltips to any page, and keeps a live page fresh. The server renders everything:
// a refresh fetches the whole page again and patches the old one to match.
(() => {
  const byId = (id) => document.getElementById(id);
  const page = byId("page"), tip = byId("tip"), stale = byId("stale");

  // showTip shows the data-tip of the element under the pointer, and keeps it inside the window.
  function showTip(event) {
    const text = event.target.closest?.("[data-tip]")?.dataset.tip;
    tip.hidden = !text;
    if (!text) return;
    tip.textContent = text;
    tip.style.left = "0";
    const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
    const above = event.clientY - tip.offsetHeight - 10;
    tip.style.left = Math.max(0, Math.min(event.clientX + 12, room)) + "px";
    tip.style.top = (above > 0 ? above : event.clientY + 20) + "px";
  }
  addEventListener("pointermove", showTip);
  addEventListener("pointerdown", showTip);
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
    // Children are matched by id, or else by their order among those with the same tag.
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
      if (!kept.has(n)) removeAllButOpenRequests(n);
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

  // removeAllButOpenRequests removes a node that the fresh page lacks. Requests that the reader has
  // opened stay, with their heading, unless they were found by a search that has since changed.
  function removeAllButOpenRequests(node) {
    const open = ".request[open]";
    if (node.nodeType !== Node.ELEMENT_NODE || (node.closest("#found") && searchInURL() !== searchShown)) {
      node.remove();
    } else if (node.matches(open)) {
      node.classList.add("gone");
    } else if (!node.querySelector(open)) {
      node.remove();
    } else {
      for (const child of [...node.children]) {
        if (!child.matches(".head")) removeAllButOpenRequests(child);
      }
    }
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

  // load fetches the page of the current URL. If that fails, it says how old the figures are.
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
      scheduleRefresh();
    };
    request.send();
  }

  // A refresh is due unless the page is paused or hidden, or has selected text that may be about to be
  // copied. A stale page keeps trying even while it is paused.
  const due = () => (page.dataset.refresh === "on" || !stale.hidden) && !document.hidden && getSelection().isCollapsed;
  function scheduleRefresh() {
    timer = setTimeout(() => (due() ? load() : scheduleRefresh()), 5000);
  }
  function go(url) {
    history.pushState(null, "", url);
    load();
  }

  // Links and the search patch the page too, rather than load a new one.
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
  scheduleRefresh();
})();
