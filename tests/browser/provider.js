// A real OpenID Connect provider, at the address that the lab's API server trusts. It signs in
// whoever is named by `nextUser`, without a password. As the standard asks, it gives a refresh
// token only for offline_access with prompt=consent, and it takes each one only once.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { setTimeout } from "node:timers/promises";
import Provider from "oidc-provider";

// Short, so that a session soon outlives its first token.
export const ID_TOKEN_SECONDS = 12;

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
    // Auth0 writes this claim as text.
    claims: { openid: ["sub", "updated_at"] },
    conformIdTokenClaims: false,
    findAccount: (_, accountId) => state.revoked ? undefined : ({ accountId, claims: () => ({ sub: accountId, updated_at: "2020-01-02T03:04:05.000Z" }) }),
    rotateRefreshToken: true,
    ttl: { IdToken: ID_TOKEN_SECONDS, AccessToken: 600, RefreshToken: 600, Grant: 600, Interaction: 600, Session: 600 },
  });
  const state = { nextUser: null, renewals: 0, isDown: false, refusals: 0, delay: 0, revoked: false };
  provider.on("grant.success", ({ oidc }) => {
    if (oidc.params.grant_type === "refresh_token") state.renewals++;
  });

  async function signIn(request, response) {
    if (!state.nextUser) return provider.interactionFinished(request, response, { error: "access_denied" });
    const grant = new provider.Grant({ accountId: state.nextUser, clientId: "serin" });
    grant.addOIDCScope("openid offline_access");
    const result = { login: { accountId: state.nextUser }, consent: { grantId: await grant.save() } };
    return provider.interactionFinished(request, response, result);
  }

  const [key, cert] = ["tls.key", "tls.crt"].map((name) => readFileSync(`${process.env.LAB_STATE}/${name}`));
  const protocol = provider.callback();
  const server = createServer({ key, cert }, async (request, response) => {
    if (request.url === "/token") {
      state.refusals += state.isDown;
      if (state.isDown) return response.writeHead(503).end();
      await setTimeout(state.delay);
    }
    return (request.url.startsWith("/interaction/") ? signIn : protocol)(request, response);
  });
  const { hostname, port } = new URL(issuer);
  await once(server.listen(port, hostname), "listening");
  state.stop = () => server.close().closeAllConnections();
  return state;
}
