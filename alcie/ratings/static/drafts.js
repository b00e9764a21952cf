// Keeps a page's unsent entries through Back, a reload and a failed Save. The page works without this.
// They are kept for the tab alone, so that whoever opens the link next does not inherit them.
const form = document.querySelector("form[action=answer]");
const page = `alcie-draft ${form.elements.check.value} ${form.elements.position.value}`;

// A page that came back with a skipped scale answers a POST, which Back and a reload would ask to send again.
history.replaceState(null, "", "./");

form.addEventListener("change", ({ target }) => {
  const box = target.closest(".faulty");
  if (!box) return;
  box.classList.remove("faulty");
  box.removeAttribute("aria-invalid");
  box.querySelector(".fault").remove();
  if (!form.querySelector(".faulty")) form.querySelector(".problem").remove();
});

for (const key of Object.keys(sessionStorage)) {
  if (key.startsWith("alcie-draft ") && key !== page) sessionStorage.removeItem(key);
}
for (const [name, value] of new URLSearchParams(sessionStorage.getItem(page) ?? "")) {
  form.elements[name].value = value;
}
form.addEventListener("input", () => sessionStorage.setItem(page, new URLSearchParams(new FormData(form))));
