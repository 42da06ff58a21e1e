//! The flags that name who hears of every Canary. As in Flagger, a variable beats its flag.

use anyhow::anyhow;
use clap::Args;
use url::Url;

use crate::api::AlertProviderType;
use crate::messages::{Chat, web_url};

/// The URLs are texts here, because clap would print one that does not parse.
#[derive(Args)]
#[command(next_help_heading = "Alerts")]
pub struct Receivers {
    /// Gets the Events of Canaries without an event hook [env: EVENT_WEBHOOK_URL]
    #[arg(long, value_name = "URL")]
    event_webhook: Option<String>,
    /// Slack's webhook, for the alerts of Canaries without analysis.alerts [env: SLACK_URL]
    #[arg(long, value_name = "URL")]
    slack_url: Option<String>,
    /// A bot token, if that URL is chat.postMessage [env: SLACK_TOKEN]
    #[arg(long, value_name = "TOKEN")]
    slack_token: Option<String>,
    /// The proxy to Slack [env: SLACK_PROXY_URL]
    #[arg(long, value_name = "URL")]
    slack_proxy_url: Option<String>,
    /// The name to post under
    #[arg(long, value_name = "NAME", default_value = "flagger")]
    slack_user: String,
    /// The channel to post in [default: the webhook's]
    #[arg(long, value_name = "NAME")]
    slack_channel: Option<String>,
    /// A Teams webhook, which is used in place of Slack [env: MSTEAMS_URL]
    #[arg(long, value_name = "URL")]
    msteams_url: Option<String>,
    /// The proxy to Teams [env: MSTEAMS_PROXY_URL]
    #[arg(long, value_name = "URL")]
    msteams_proxy_url: Option<String>,
}

impl Receivers {
    pub fn event_webhook(&self) -> anyhow::Result<Option<Url>> {
        url("event-webhook", "EVENT_WEBHOOK_URL", &self.event_webhook)
    }

    pub fn chat(&self) -> anyhow::Result<Option<Chat>> {
        let chat = |kind, url, token, proxy| Chat {
            kind,
            url,
            token,
            proxy,
            body: None,
            channel: self.slack_channel.clone().filter(|name| !name.is_empty()),
            username: self.slack_user.clone(),
        };
        if let Some(teams) = url("msteams-url", "MSTEAMS_URL", &self.msteams_url)? {
            let proxy = url(
                "msteams-proxy-url",
                "MSTEAMS_PROXY_URL",
                &self.msteams_proxy_url,
            )?;
            return Ok(Some(chat(AlertProviderType::MsTeams, teams, None, proxy)));
        }
        let proxy = url("slack-proxy-url", "SLACK_PROXY_URL", &self.slack_proxy_url)?;
        let token = setting("SLACK_TOKEN", &self.slack_token);
        let slack = url("slack-url", "SLACK_URL", &self.slack_url)?;
        Ok(slack.map(|slack| chat(AlertProviderType::Slack, slack, token, proxy)))
    }
}

fn setting(variable: &str, flag: &Option<String>) -> Option<String> {
    let values = std::env::var(variable).into_iter().chain(flag.clone());
    values
        .map(|text| text.trim().to_owned())
        .find(|text| !text.is_empty())
}

fn url(name: &str, variable: &str, flag: &Option<String>) -> anyhow::Result<Option<Url>> {
    let parse = |text: String| web_url(&format!("--{name}, or {variable},"), Some(&text));
    setting(variable, flag)
        .map(parse)
        .transpose()
        .map_err(|problem| anyhow!(problem))
}
