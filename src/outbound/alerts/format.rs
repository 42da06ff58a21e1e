//! Each chat's body. Whatever a message quotes stays text: it pings nobody and hides no link.

use serde_json::{Value, json};
use url::Url;

use crate::api::{AlertProviderType, Severity};
use crate::messages::{Chat, Message};

/// Has no width, and ends any markup that it stands in.
const BREAK: char = '\u{200b}';
const LINK_TEXT: &str = "Open in the dashboard";

pub fn body(chat: &Chat, message: &Message, page: Option<&Url>) -> Value {
    let page = page.map(Url::as_str);
    let colors = match chat.kind {
        AlertProviderType::Generic => {
            let [link, token] = [page, chat.token.as_deref()].map(Option::unwrap_or_default);
            return chat
                .body
                .as_ref()
                .map(|it| it.filled(message, link, token))
                .unwrap_or_default();
        }
        AlertProviderType::MsTeams => return adaptive_card(message, page),
        AlertProviderType::GChat => return google_card(message, page),
        AlertProviderType::Slack | AlertProviderType::Discord => ["good", "warning", "danger"],
        AlertProviderType::Rocket => ["#0076D7", "#DAA038", "#FF0000"],
    };
    let text = match chat.kind {
        AlertProviderType::Slack => with_entities,
        _ => without_markdown,
    };
    let field = |(title, value): &(_, String)| json!({ "title": title, "value": text(value), "short": false });
    let attachment = json!({
        "color": by_severity(message, colors),
        "author_name": text(&message.subject),
        "title": page.map(|_| LINK_TEXT),
        "title_link": page,
        "fallback": text(&format!("{}: {}", message.subject, message.text)),
        "text": text(&message.text),
        "mrkdwn_in": [],
        "fields": Value::from_iter(message.fields.iter().map(field)),
    });
    let body = json!({
        "channel": chat.channel,
        "username": chat.username,
        "icon_emoji": ":rocket:",
        "attachments": [attachment],
    });
    crate::json::without(body, Value::is_null)
}

/// Teams' Workflows take this, as its retired connectors did. A `TextRun` has no markup.
fn adaptive_card(message: &Message, page: Option<&str>) -> Value {
    let fact =
        |(title, value): &(_, String)| json!({ "title": title, "value": without_markdown(value) });
    let run = json!({ "type": "TextRun", "text": without_markdown(&message.text) });
    let heading = json!({
        "type": "TextBlock",
        "text": without_markdown(&message.subject),
        "weight": "Bolder",
        "color": by_severity(message, ["Good", "Warning", "Attention"]),
        "wrap": true,
    });
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": { "width": "Full" },
        "body": [
            heading,
            { "type": "RichTextBlock", "inlines": [run] },
            { "type": "FactSet", "facts": Value::from_iter(message.fields.iter().map(fact)) },
        ],
        "actions": page.map(|url| [json!({ "type": "Action.OpenUrl", "title": LINK_TEXT, "url": url })]),
    });
    let card = crate::json::without(card, Value::is_null);
    json!({
        "type": "message",
        "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
    })
}

fn google_card(message: &Message, page: Option<&str>) -> Value {
    let field = |(title, value): &(_, String)| json!({ "decoratedText": { "topLabel": title, "text": with_entities(value), "wrapText": true } });
    let text = json!({ "textParagraph": { "text": with_entities(&message.text) } });
    let button =
        page.map(|url| json!({ "text": LINK_TEXT, "onClick": { "openLink": { "url": url } } }));
    let buttons = button.map(|button| json!({ "buttonList": { "buttons": [button] } }));
    let widgets = [text].into_iter().chain(message.fields.iter().map(field));
    let widgets = widgets.chain(buttons);
    let header = json!({
        "title": message.subject,
        "subtitle": by_severity(message, ["Serin", "Serin: warning", "Serin: error"]),
    });
    let card = json!({ "header": header, "sections": [{ "widgets": Value::from_iter(widgets) }] });
    json!({ "cardsV2": [{ "cardId": "serin", "card": card }] })
}

fn by_severity<'a>(message: &Message, [info, warn, error]: [&'a str; 3]) -> &'a str {
    match message.severity {
        Severity::Unset | Severity::Info => info,
        Severity::Warn => warn,
        Severity::Error => error,
    }
}

/// For Slack and Google Chat, whose markup is between angle brackets.
fn with_entities(text: &str) -> String {
    let text = text.replace('&', "&amp;");
    without_mentions(&text.replace('<', "&lt;").replace('>', "&gt;"))
}

/// For the chats that know Markdown's links, and no way to escape them all.
fn without_markdown(text: &str) -> String {
    let text = text.replace('<', &format!("<{BREAK}"));
    without_mentions(&text.replace("](", &format!("]{BREAK}(")))
}

/// An image's digest stays as it is, to be copied.
fn without_mentions(text: &str) -> String {
    let broken = text.replace('@', &format!("@{BREAK}"));
    broken.replace(&format!("@{BREAK}sha256:"), "@sha256:")
}
