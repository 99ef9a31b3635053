package main

// source is the release of betterleaks whose rules are used.
const source = "github.com/betterleaks/betterleaks@v1.10.1"

// chosen names the source's rules that are used. Each starts with a prefix that nothing but a credential has. Left
// out are rules that go by a nearby name, public keys and ids, and prefixes that an identifier could well have.
const chosen = `
adobe-client-secret age-secret-key aikido-client-secret alibaba-access-key-id anthropic-admin-api-key apify-api-token
artifactory-api-key aws-access-token aws-amazon-bedrock-api-key-long-lived bitbucket-data-center-token
buildkite-user-access-token canva-client-secret cerebras-api-key circleci-personal-token clojars-api-token
cloudflare-api-key.2 cloudsmith-api-key cockroachlabs-cloud-api-key databricks-api-token deno-account-token
digitalocean-access-token digitalocean-pat digitalocean-refresh-token docker-swarm-join-token
dockerhub-organization-access-token dockerhub-personal-access-token duffel-api-token dynatrace-api-token
easypost-api-token elastic-cloud-api-key figma-personal-access-token frameio-api-token gcp-api-key gcp-gemini-api
github-app-token github-fine-grained-pat github-oauth github-pat github-refresh-token gitlab-cicd-job-token
gitlab-deploy-token gitlab-kubernetes-agent-token gitlab-oauth-app-secret gitlab-pat gitlab-pat-routable
gitlab-pat-routable-versioned gitlab-ptt gitlab-rrt gitlab-runner-authentication-token
gitlab-runner-authentication-token-routable gitlab-scim-token grafana-api-key grafana-service-account-token
groq-api-key heroku-api-key-v2 huggingface-access-token huggingface-organization-api-token
langchain-langsmith-personal-access-token langchain-langsmith-service-key langfuse-secret-key.1 linear-api-key
llama-cloud-api-key.1 mailersend-api-token mongodb-atlas-service-account-secret neon-api-key notion-api-token
npm-access-token nuget-api-key nvidia-api-key openrouter-api-key paddle-live-api-key perplexity-api-key
pinecone-api-key.2 planetscale-api-token planetscale-oauth-token planetscale-password posthog-personal-api-key
postman-api-token prefect-api-token pulumi-api-token readme-api-token render-api-key replicate-api-token
resend-api-key.1 rubygems-api-token runpod-api-key.1 segment-public-api-token.1 sendgrid-api-token
sendinblue-api-token sentry-org-token sentry-user-token shippo-api-token shopify-access-token
shopify-custom-access-token shopify-private-app-access-token shopify-shared-secret slack-bot-token
slack-config-refresh-token slack-legacy-bot-token slack-session-token slack-user-token sourcegraph-access-token
supabase-management-token supabase-project-api-key togetherai-api-key vercel-ai-gateway-key vercel-app-access-token
vercel-app-refresh-token vercel-integration-token vercel-personal-access-token weights-and-biases-api-key-v1
xai-api-key
`

// own holds this project's rules: for formats that the source lacks, or whose rule there is too wide or too narrow.
var own = []rule{
	{"1password-service-account-token", `\bops_eyJ[\w+/-]{250,}={0,3}`},
	{"airtable-personal-access-token", `\bpat[A-Za-z0-9]{14}\.[0-9a-f]{64}`},
	{"anthropic-api-key", `\bsk-ant-[a-z]{3,5}\d\d-[\w-]{80,}`},
	{"atlassian-api-token", `\bAT[AC]TT3[\w=-]{100,}`}, // the source's would match DNA
	{"aws-amazon-bedrock-api-key-short-lived", `\bbedrock-api-key-YmVkcm9j[A-Za-z0-9+/]{100,}={0,2}`},
	{"bitbucket-app-password", `\bATBB[A-Za-z0-9]{24}[0-9A-F]{8}`},
	{"circleci-project-token", `\bCCIPRJ_[A-Za-z0-9]{21,22}_[0-9a-f]{40}`},
	{"datastax-astra-application-token", `\bAstraCS:[A-Za-z0-9]{20,}:[0-9a-f]{64}`},
	{"discord-webhook-url", `discord(?:app)?\.com/api/webhooks/\d{17,20}/[\w-]{60,}`},
	{"doppler-api-token", `\bdp\.(?:pt|ct|sa|scim|audit)\.[A-Za-z0-9]{40,44}`},
	{"doppler-service-token", `\bdp\.st\.(?:[a-z0-9_-]{2,35}\.)?[A-Za-z0-9]{40,44}`},
	{"dropbox-access-token", `\bsl\.u\.[\w-]{130,}`},
	{"flyio-access-token", `\bfm(?:2|1a|1r)_[A-Za-z0-9+/]{100,}={0,2}`},
	{"flyio-access-token", `\bfo1_[\w-]{43}`},
	{"github-app-token", `\bghs_\d{1,12}_eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{40,}`},
	{"github-token", `\bgh[pousr]_[A-Za-z0-9]{37,251}`},
	{"gitlab-feed-token", `\bglft-[\w-]{20}`},
	{"gitlab-token", `\bgl(?:rt|rtr|dt|ft|agent)-[\w-]{27,300}\.[0-9a-z]{2}\.[0-9a-z]{9}`},
	{"google-oauth-access-token", `\bya29\.(?:[a-z]\.)?[\w-]{50,}`},
	{"google-oauth-client-secret", `\bGOCSPX-[\w-]{28}`},
	{"google-oauth-refresh-token", `\b1//0[0-9a-z][\w-]{80,}`},
	{"grafana-cloud-api-token", `\bglc_eyJ[A-Za-z0-9+/]{40,}={0,2}`},
	{"heroku-api-key", `\bHRKU-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`},
	{"hubspot-access-token", `\bpat-(?:na|eu|ap)\d-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`},
	{"huggingface-access-token", `\bhf_[A-Za-z0-9]{34}\b`},
	{"linear-oauth-token", `\blin_oauth_[A-Za-z0-9]{40,64}`},
	{"netlify-access-token", `\bnf[pcoub]_[A-Za-z0-9]{36}`},
	{"notion-api-token", `\bsecret_[A-Za-z0-9]{43}`},
	{"openai-api-key", `\bsk-(?:None-)?[A-Za-z0-9]{20}T3BlbkFJ[A-Za-z0-9]{20}`},
	{"openai-api-key", `\bsk-(?:proj|svcacct|admin)-[\w-]{48,}`},
	{"pypi-upload-token", `pypi-AgE(?:IcHlwaS5vcmc|NdGVzdC5weXBpLm9yZw)[\w-]{50,}`},
	{"slack-app-token", `\bxapp-\d-[A-Z0-9]{9,}-\d{9,}-[a-z0-9]{32,}`},
	{"slack-rotating-token", `\bxoxe\.xox[bp]-\d-[A-Za-z0-9]{140,}`},
	{"slack-webhook-url", `hooks\.slack\.com/(?:services|workflows|triggers)/[A-Za-z0-9+/]{43,}`},
	{"square-access-token", `\bsq0(?:atp|csp)-[\w-]{22,60}`}, // the source's would match base64
	{"stripe-access-token", `\b[sr]k_(?:test|live|prod)_[A-Za-z0-9]{24,}`},
	{"stripe-webhook-secret", `\bwhsec_[A-Za-z0-9+/]{32,}={0,2}`},
	{"tailscale-key", `\btskey-(?:api|auth|client)-[A-Za-z0-9]{6,}-[A-Za-z0-9]{20,}`},
	{"terraform-api-token", `\batlasv1\.[\w=-]{60,}`}, // what comes before it only names the token
	{"twilio-api-key", `\bSK[0-9a-f]{32}\b`},
	{"vault-batch-token", `\bhvb\.[\w-]{130,}`},
	{"vault-service-token", `\bhvs\.(?:[\w-]{90,}|[A-Za-z0-9]{24})`}, // the source's would match a method call
}
