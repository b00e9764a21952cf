// The server holds all state but the text being typed. Everything that it sends is set as text, never as markup.
const $ = (selector, within = document) => within.querySelector(selector);
const editor = $("#caption"), photo = $("#photo");
// A suggestion can be accepted once its photograph has been in view this long, so that a double press accepts one.
const GLANCE = 300, POLL = 1000;
const UNREACHABLE = "The page cannot reach ALCIE. Start the same command again, and then go on here.";
const hasKeyboard = matchMedia("(hover: hover)").matches;

let state = null, card = null, sight = "loading", typed = false, busy = false, timer, glance;

const tidy = text => text.trim().split(/\s+/).join(" ").normalize();
const number = count => count.toLocaleString("en");
const some = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
const element = (tag, text) => Object.assign(document.createElement(tag), {textContent: text});
const opening = () => card.caption || card.earlier || card.suggested;
const address = item => `photographs/${item.key}`;
const isEdited = () => card !== null && tidy(editor.value) !== tidy(opening());

function say(selector, text) {
  $(selector).textContent = text;
  $(selector).hidden = !text;
}

function complain(text) {
  say("#problem", text);
  $("#problem").scrollIntoView({block: "nearest"});
}

async function ask(path, body) {
  const post = {method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body)};
  let response, reply;
  try {
    response = await fetch(`api/${path}`, body ? post : {});
    reply = await response.json();
  } catch {
    throw new Error(response?.status === 413 ? "The caption is too long." : UNREACHABLE);
  }
  if (!response.ok) throw Object.assign(new Error(reply.problem), reply);
  return reply;
}

// Typed text outlives a reload, and a look at another photograph.
const drafts = {
  get: key => sessionStorage.getItem(`draft ${key}`),
  drop: key => sessionStorage.removeItem(`draft ${key}`),
  keep() {
    if (isEdited()) sessionStorage.setItem(`draft ${card.key}`, editor.value);
    else drafts.drop(card.key);
    sessionStorage.setItem("editing", isEdited() ? card.key : "");
  },
};

function pairs(list, entries) {
  list.replaceChildren(...entries.map(([name, value]) => {
    const pair = document.createElement("div");
    pair.append(element("dt", name), element("dd", value));
    return pair;
  }));
}

function products(list, items, choose) {
  list.replaceChildren(...items.map(item => {
    const row = $("#product").content.cloneNode(true), image = $("img", row);
    image.onerror = () => image.classList.add("absent");
    image.src = `${address(item)}?small`;
    $(".text", row).textContent = item.caption || "No caption yet";
    $("small", row).textContent = [item.name, item.note].filter(Boolean).join(" · ");
    $("button", row).onclick = () => choose(item);
    return row;
  }));
}

function showControls() {
  const text = tidy(editor.value), edited = isEdited();
  $("#save span").textContent = edited || !text ? "Save" : "Accept";
  $("#skip span").textContent = card.caption ? "Keep as saved" : "Skip";
  $("#save").ariaDisabled = String(!text || !(edited || sight === "seen"));
  $("#label").textContent = edited || card.caption || card.earlier || !card.suggested ? "Your caption" : "Suggested caption";
  // Doubts are about the suggestion, not about a person's own words or a model that has yet to learn any.
  const own = (card.caption || card.earlier) && text !== tidy(card.suggested);
  $("#doubts").hidden = Boolean(own) || (state.learns && !card.suggested);
  $("#restore").hidden = !card.suggested || text === tidy(card.suggested);
  $("#sure").hidden = !card.suggested || !$("#restore").hidden;
}

function see(now) {
  sight = now;
  photo.classList.toggle("loading", now === "loading");
  $("#picture").hidden = now === "failed";
  $("#missing").hidden = now !== "failed";
  if (card) showControls();
}

function loadPhoto() {
  clearTimeout(glance);
  see("loading");
  photo.removeAttribute("src");
  photo.src = address(card);
}

photo.onload = () => {
  see("shown");
  glance = setTimeout(see, GLANCE, "seen");
};

photo.onerror = async () => {
  const failed = card;
  say("#why", "");
  see("failed");
  const why = await fetch(photo.src).then(async reply => reply.ok ? "" : (await reply.json()).problem, () => UNREACHABLE);
  if (card === failed) say("#why", why);
};

function write(text) {
  editor.value = text;
  editor.setSelectionRange(text.length, text.length);
  if (hasKeyboard) editor.focus({preventScroll: true});
  drafts.keep();
  showControls();
}

// Unlike setting the value, this leaves Ctrl+Z able to bring back what was typed.
function replaceText(text) {
  editor.focus();
  editor.select();
  if (!document.execCommand("insertText", false, text)) write(text);
}

async function showUpcoming() {
  const after = card, items = await ask(`upcoming?after=${card.key}`).catch(() => []);
  if (card !== after) return;
  $("#upcoming").hidden = !items.length;
  products($("#upcoming ul"), items, item => open(item.key));
  if (items.length) new Image().src = address(items[0]);
}

function showCard(text) {
  $("#name").textContent = photo.alt = card.name;
  pairs($("#facts"), card.facts);
  $("#meter").value = card.confidence;
  $("#confidence").textContent = card.confidence.toFixed(2);
  $("#doubts").replaceChildren(...card.doubts.map(doubt => element("li", doubt)));
  $("#similar").hidden = !card.similar.length;
  products($("#similar ul"), card.similar, item => replaceText(item.caption));
  $("#learning").hidden = !state.learns;
  typed = false;
  loadPhoto();
  write(text ?? drafts.get(card.key) ?? opening());
  scrollTo(0, 0);
  showUpcoming();
}

function pauseWords() {
  const {total, ready, approved, skipped} = state.counts;
  const prepared = `${number(ready)} of ${some(total, "photograph")} are ready.`;
  return {
    preparing: ["Looking at your photographs", `${prepared} This page goes on by itself.`],
    answered: [
      "That was the last one",
      `You approved ${some(approved, "caption")}${skipped ? ` and skipped ${number(skipped)}` : ""}. ` +
      "Finish to get the table, and a model that has learned from you.",
    ],
    finishing: ready < total ? ["Captioning the rest", prepared] : ["Writing the table, and learning", "Your answers are saved."],
    finished: ["Finished", "You can close this page. To go on later, repeat the same command."],
  }[state.stage];
}

function showPause(isNew) {
  const {stage, counts} = state, [heading, explanation] = pauseWords();
  $("#heading").textContent = heading;
  $("#explanation").textContent = explanation;
  $("#working").hidden = stage === "answered" || stage === "finished";
  if (counts.ready && counts.ready < counts.total) $("#working").value = counts.ready / counts.total;
  else $("#working").removeAttribute("value");
  $("#choices").hidden = stage !== "answered";
  $("#again").hidden = !counts.skipped;
  pairs($("#outcome"), state.outcome);
  if (isNew) $("#heading").focus();
  if (!$("#working").hidden) timer = setTimeout(poll, POLL);
}

function showStatus(text, saved = false) {
  $("#status").textContent = text;
  $("#status").classList.toggle("saved", saved);
}

function showFrame() {
  const {title, counts, last, stage, unreadable: left, verdict} = state, over = stage.startsWith("finish");
  document.title = $("#title").textContent = `Review ${title}`;
  const skipped = counts.skipped ? `, ${number(counts.skipped)} skipped` : "";
  $("#count").textContent = `${number(counts.approved)} of ${number(counts.total)} done${skipped}`;
  $("#progress").value = counts.approved / (counts.total || 1);
  $("#finish").hidden = $("#list").hidden = over;
  $("#verdict").hidden = over || !verdict.text;
  $("#verdict").classList.toggle("doubts", verdict.warns);
  $("#verdict summary").textContent = verdict.text;
  for (const button of document.querySelectorAll(".undo")) button.disabled = !last;
  if (!last || over) showStatus("");
  else showStatus(last.caption ? `✓ Saved ${last.name}: ${last.caption}` : `Skipped ${last.name}`, Boolean(last.caption));
  $("#left").hidden = !left.count;
  $("#left summary").textContent = `${some(left.count, "photograph")} could not be read`;
  $("#left ul").replaceChildren(...left.first.map(reason => element("li", reason)));
}

function show(next, text) {
  const isNew = next.stage !== state?.stage;
  if (!state) $("#verdict").open = next.verdict.warns && !sessionStorage.getItem("verdict read");
  clearTimeout(timer);
  [state, card] = [next, next.card];
  showFrame();
  $("#card").hidden = !card;
  $("#pause").hidden = Boolean(card);
  if (isNew) (card ? $("#card .actions") : $("#choices")).after($("#messages"));
  say("#problem", state.problem);
  if (card) showCard(text);
  else showPause(isNew);
}

async function poll(key = "") {
  try {
    show(await ask(`state?key=${key}`));
  } catch (error) {
    if (!state) $("main").prepend($("#messages"));
    complain(error.message);
    timer = setTimeout(poll, POLL, key);
  }
}

// Another tab came first. The next attempt from this one knows that.
function catchUp(next) {
  if (!card || !next.card) return show(next);
  state = next;
  if (next.card.key === card.key) card = {...card, seen: next.card.seen, caption: next.card.caption};
  showFrame();
  showControls();
}

// One change at a time. If it fails, the card and its text stay as they are.
async function change(failure, work) {
  if (busy) return;
  busy = editor.readOnly = true;
  try {
    await work();
  } catch (error) {
    if (error.state) catchUp(error.state);
    complain(`${failure} ${error.message}`);
  } finally {
    busy = editor.readOnly = false;
  }
}

const open = key => change("", async () => show(await ask(`state?key=${key}`)));

function answer(caption) {
  const {key, seen, suggested, confidence, review} = card;
  change("Not saved.", async () => {
    const next = await ask("answer", {key, seen, caption, suggested, confidence, review});
    if (caption || card.caption) drafts.drop(key);
    show(next);
  });
}

function save() {
  if (!card) return;
  if ($("#save").ariaDisabled === "false") answer(tidy(editor.value));
  else if (!tidy(editor.value)) complain("Write a caption, or skip this photograph.");
  else if (sight === "failed") complain("A suggestion cannot be accepted unseen. Write your own, or skip it.");
}

function skip() {
  if (card) answer("");
}

function undo() {
  const last = state?.last;
  if (!last || state.stage.startsWith("finish")) return;
  change("Not undone.", async () => {
    const next = await ask("undo", {key: last.key, seen: last.seen});
    // The undone words come back to be edited, unless an earlier answer stands again.
    show(next, last.caption && !next.card?.caption ? last.caption : undefined);
    showStatus(`Undone: ${last.name}`);
  });
}

const finish = () => change("Not finished.", async () => show(await ask("finish", {})));

async function search() {
  const words = $("#search").value;
  const found = await ask(`answers?text=${encodeURIComponent(words)}`).catch(error => ({error}));
  if (words !== $("#search").value) return;
  const {count = 0, latest = [], error} = found;
  const shown = count > latest.length ? `The latest ${latest.length} of ${number(count)}` : some(count, "answer");
  $("#answers p").textContent = error?.message ?? (count ? `${shown}. Choose one to change it.` : "No answers.");
  products($("#answers ul"), latest, item => {
    $("#answers").close();
    open(item.key);
  });
}

editor.oninput = () => {
  typed = true;
  drafts.keep();
  showControls();
};
// A phone's keyboard may send no key, only the line break.
editor.onbeforeinput = event => {
  if (!["insertLineBreak", "insertParagraph"].includes(event.inputType)) return;
  event.preventDefault();
  save();
};
addEventListener("keydown", event => {
  if (event.isComposing || event.keyCode === 229 || $("dialog[open]")) return;
  const takesBack = (event.ctrlKey || event.metaKey) && !event.shiftKey && event.key === "z" && !(card && typed);
  let action;
  if (event.key === "Enter" && !event.target.closest("button, summary")) action = save;
  else if (event.altKey && event.key === "ArrowDown") action = skip;
  else if ((event.altKey && event.key === "ArrowUp") || takesBack) action = undo;
  else return;
  event.preventDefault();
  if (!event.repeat) action();
});
// Another tab may have moved on. What is being typed here is left alone.
document.addEventListener("visibilitychange", async () => {
  if (document.hidden || !state || state.stage === "finished") return;
  const before = state, next = await ask("state").catch(() => before);
  const moved = next.last?.seen !== before.last?.seen || next.stage !== before.stage;
  if (moved && state === before && !busy && !isEdited()) show(next);
});

$("#save").onclick = save;
$("#skip").onclick = event => event.detail !== 2 && skip();  // A double click skips one.
for (const button of document.querySelectorAll(".undo")) button.onclick = undo;
$("#restore").onclick = () => replaceText(card.suggested);
$("#verdict summary").onclick = () => sessionStorage.setItem("verdict read", "yes");
$("#retry").onclick = loadPhoto;
$("#again").onclick = () => change("", async () => show(await ask("again", {})));
$("#end").onclick = finish;
$("#picture").onclick = () => {
  $("#zoom img").src = photo.src;
  $("#zoom").showModal();
};
$("#finish").onclick = () => {
  const {total, approved} = state.counts;
  const rest = approved < total ? ` The other ${number(total - approved)} get a suggestion that nobody has checked.` : "";
  const unsaved = isEdited() ? " The caption that you are editing has not been saved." : "";
  $("#confirm p").textContent = `The table gets the ${some(approved, "caption")} that you approved.${rest}${unsaved}`;
  $("#confirm").returnValue = "";
  $("#confirm").showModal();
};
$("#confirm").onclose = () => $("#confirm").returnValue && finish();
$("#list").onclick = () => {
  $("#answers").showModal();
  search();
};
$("#search").oninput = search;

poll(sessionStorage.getItem("editing") ?? "");
