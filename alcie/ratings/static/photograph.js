// Puts a notice in place of the questions if the photograph fails, or has not come by the time of Save.
// Without this script, the server refuses the ratings of a photograph that it never sent.
{
  const photograph = document.querySelector(".picture img");
  const form = document.querySelector("form[action=answer]");
  const withhold = () => form.classList.toggle("unloaded", !(photograph.complete && photograph.naturalWidth));

  photograph.addEventListener("load", withhold);
  photograph.addEventListener("error", withhold);
  form.addEventListener("submit", (event) => withhold() && event.preventDefault());
  if (photograph.complete) withhold();
}
