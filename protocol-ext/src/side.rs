//! Requests outside the steps' own, such as for a summary or a title.

use crate::*;

wire! {
    /// Its body derives from this event and those before it. The model's view does not change.
    pub struct SideRequest {
        /// Such as `summary` or `title`.
        pub purpose: String,
        pub route: Route,
        pub context: SideContext,
        /// The user message that ends the request.
        pub text: String,
        pub body: RequestStart,
    }

    /// What goes ahead of a side request's text.
    #[derive(Copy, Eq)]
    #[serde(tag = "kind", rename_all = "kebab-case")]
    pub enum SideContext {
        Nothing,
        /// The latest prompt and tools and the messages up to `to`, as the steps send them.
        Prefix { to: Seq },
        /// The messages up to `to` as plain text of about `bytes` at most, with no prompt or tools.
        Transcript { to: Seq, bytes: u64 },
    }

    /// How the `side/request` that is its parent ended. A crash leaves none.
    #[derive(Default)]
    pub struct SideAnswer {
        pub text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub usage: Option<Usage>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub failure: Option<RequestFailed>,
        pub finish: Finish,
        /// How many tools the model called. None of them runs.
        pub calls: u32,
    }
}
