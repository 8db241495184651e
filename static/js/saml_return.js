// Sends the identity provider's answer on, so that nobody has to press the button.

const form = document.getElementById("saml-return");
// An answer works only once, so a press of the button must not send it a second time.
form.querySelector("button").hidden = true;
form.submit();
