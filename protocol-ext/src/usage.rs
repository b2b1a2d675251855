//! Tokens and money, added up.

wire! {
    /// The sum over the answered requests of a turn or a session.
    #[derive(Copy, Default)]
    #[serde(rename_all = "camelCase")]
    pub struct Total {
        pub requests: u64,
        /// Cached tokens included.
        pub input_tokens: u64,
        pub cached_tokens: u64,
        pub output_tokens: u64,
        /// The share of the input that was cached, from 0 to 1.
        pub cache_hit_rate: f64,
        /// In US dollars; absent if no request had a price.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cost: Option<f64>,
        /// The requests that `cost` leaves out, as their price or their tokens are not known.
        pub unpriced: u64,
    }

    #[derive(Copy, Default)]
    pub struct Totals {
        /// The running turn, or else the last one.
        pub turn: Total,
        pub session: Total,
    }
}
