// Runs npm's oidc-provider on loopback. Its arguments are a port, a redirect address, and a JSON
// file of each account's claims, which is read at every sign-in.

import { readFileSync } from "node:fs";
import Provider from "oidc-provider";

const [port, redirect, accounts] = process.argv.slice(2);
const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    { client_id: "bookables", client_secret: "the-client-secret", redirect_uris: [redirect] },
    {
      client_id: "mailer",
      client_secret: "the mailer's client secret",
      token_endpoint_auth_method: "client_secret_post",
      grant_types: ["client_credentials"],
      response_types: [],
    },
  ],
  scopes: ["openid", "mail.send"],
  claims: {
    email: ["email", "email_verified"],
    profile: ["name", "preferred_username", "groups"],
  },
  features: { clientCredentials: { enabled: true }, introspection: { enabled: true } },
  findAccount: (_context, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }),
  }),
});
// Its development pages would load a font from the internet.
provider.use(async (context, next) => {
  await next();
  context.set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'");
});
provider.listen(port, "127.0.0.1");
