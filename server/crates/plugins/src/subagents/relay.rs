//! A child's progress and questions, logged under its parent's call, where every front shows them.

use std::sync::Arc;

use belay_protocol::{ApprovalAsked, ApprovalDecided, Decision, ToolOutput};
use belay_seams::*;
use belay_session::display::shorten;

use super::family::Child;

#[derive(Clone)]
pub struct ToUser {
    /// Its `cancel` withdraws a question.
    pub cx: CallContext,
    pub child: Arc<Child>,
}

#[async_trait]
impl Relay for ToUser {
    fn progress(&self, line: &str) {
        // Cutting a key short would hide it from the mask.
        let line = shorten(&self.cx.masked(line.into()), 160);
        let text = format!("{line}\n");
        *self.child.doing.lock() = line;
        _ = (self.cx.session).append(Draft::under(self.cx.seq, ToolOutput { text }));
    }

    async fn ask(&self, mut asked: ApprovalAsked) -> Result<ApprovalDecided, ToolError> {
        asked.reason = format!("From {}: {}", self.child.name, asked.reason);
        let approver = self.cx.get::<dyn Approver>()?;
        loop {
            let decided = approver.ask(&self.cx, asked.clone()).await;
            let decided = decided.map_err(ToolError::failed)?;
            // The end of the parent's turn withdraws all questions, and a background child's stands.
            if decided.decision != Decision::Withdrawn || self.cx.cancel.is_cancelled() {
                return Ok(decided);
            }
        }
    }
}
