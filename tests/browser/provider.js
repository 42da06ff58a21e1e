// A real OpenID Connect provider, at the address that the lab's API server trusts. It signs in
// whoever is named by `nextUser`, without a password.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import Provider from "oidc-provider";

// Shorter than the dashboard's margin for renewal plus a few seconds, so that tokens are renewed soon.
const ID_TOKEN_SECONDS = 33;

export async function startProvider({ issuer, secret, dashboard }) {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const provider = new Provider(issuer, {
    clients: [{
      client_id: "serin",
      client_secret: secret,
      redirect_uris: [`${dashboard}/-/oidc/callback`],
      grant_types: ["authorization_code", "refresh_token"],
    }],
    jwks: { keys: [privateKey.export({ format: "jwk" })] },
    cookies: { keys: [secret] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: () => true,
    rotateRefreshToken: true,
    ttl: { IdToken: ID_TOKEN_SECONDS, AccessToken: 600, RefreshToken: 600, Grant: 600, Interaction: 600, Session: 600 },
  });
  const state = { nextUser: null, renewals: 0 };
  provider.on("grant.success", ({ oidc }) => {
    if (oidc.params.grant_type === "refresh_token") state.renewals++;
  });

  async function signIn(request, response) {
    if (!state.nextUser) return provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new provider.Grant({ accountId: state.nextUser, clientId: "serin" });
    grant.addOIDCScope("openid");
    const result = { login: { accountId: state.nextUser }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  const [key, cert] = ["tls.key", "tls.crt"].map((name) => readFileSync(`${process.env.LAB_STATE}/${name}`));
  const protocol = provider.callback();
  const server = createServer({ key, cert }, (request, response) =>
    (request.url.startsWith("/interaction/") ? signIn : protocol)(request, response));
  const { hostname, port } = new URL(issuer);
  await once(server.listen(port, hostname), "listening");
  state.stop = () => server.close().closeAllConnections();
  return state;
}
