//! `/NAMESPACE/NAME/rollouts/NUMBER`: one rollout's record, as a page and as `serin report` has it.

use std::sync::Arc;

use askama::Template;
use axum::extract::Path;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse};

use super::Frame;
use super::rollout::Rollout;
use crate::api::RolloutRecord;
use crate::time::Timestamp;
use crate::view::stored::StoredCanary;
use crate::view::{self, position};
use crate::web::Failure;
use crate::web::access::Visitor;
use crate::web::fleet::Key;

type Which = Path<(String, String, u32)>;

#[derive(Template)]
#[template(path = "report.html", config = "src/web/askama.toml")]
struct Page {
    frame: Frame,
    canary: Arc<StoredCanary>,
    rollout: Rollout,
}

async fn find(
    visitor: &Visitor,
    Path((namespace, name, number)): Which,
) -> Result<(Arc<StoredCanary>, Rollout), Failure> {
    let canary = visitor.canary(&Key { namespace, name }).await?;
    let found = visitor
        .dashboard
        .records
        .find(visitor, &canary, Some(number))
        .await;
    let record = found.record.ok_or_else(|| {
        let (title, kept) = (canary.title(), RolloutRecord::KEPT);
        Failure::not_found(format!(
            "{title} has no record of rollout {number}. The last {kept} are kept."
        ))
    })?;
    let rollout = Rollout::new(record, found.caveat, &canary.status, Timestamp::now());
    Ok((canary, rollout))
}

pub async fn page(visitor: Visitor, which: Which) -> Result<Html<String>, Failure> {
    let (canary, rollout) = find(&visitor, which).await?;
    let title = format!("Rollout #{} of {}", rollout.record.number, canary.title());
    Ok(Html(
        Page {
            frame: Frame::new(&visitor, title),
            canary,
            rollout,
        }
        .render()?,
    ))
}

pub async fn markdown(visitor: Visitor, which: Which) -> Result<String, Failure> {
    let (canary, rollout) = find(&visitor, which).await?;
    Ok(view::report(&canary, &rollout.record))
}

pub async fn json(visitor: Visitor, which: Which) -> Result<impl IntoResponse, Failure> {
    let (_, rollout) = find(&visitor, which).await?;
    Ok((
        [(CONTENT_TYPE, "application/json")],
        format!("{:#}\n", serde_json::json!(rollout.record)),
    ))
}
