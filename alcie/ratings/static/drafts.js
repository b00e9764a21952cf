// Keeps a page's unsent entries through Back, a reload and a failed Save. The page works without this.
// They are kept for the tab alone, so that whoever opens the link next does not inherit them.
const form = document.querySelector("form[action=answer]");
const page = `alcie-draft ${form.elements.check.value} ${form.elements.position.value}`;

// A reload of a refused page would otherwise mark entries that have been put right since.
history.replaceState(null, "", "./");
// Back leads to the page that is due, which is another one, so the old place on it means nothing.
history.scrollRestoration = "manual";

form.addEventListener("change", ({ target }) => {
  const box = target.closest(".faulty");
  if (!box) return;
  box.classList.remove("faulty");
  box.removeAttribute("aria-invalid");
  box.querySelector(".fault").remove();
  if (!form.querySelector(".faulty")) form.querySelector("#unsaved").remove();
});

for (const key of Object.keys(sessionStorage)) {
  if (key.startsWith("alcie-draft ") && key !== page) sessionStorage.removeItem(key);
}
for (const [name, value] of new URLSearchParams(sessionStorage.getItem(page) ?? "")) {
  form.elements[name].value = value;
}
form.addEventListener("input", () => sessionStorage.setItem(page, new URLSearchParams(new FormData(form))));
