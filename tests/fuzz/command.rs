//! The parser behind allow rules: no command makes it panic, and each part that it gives names a program.

#![no_main]

libfuzzer_sys::fuzz_target!(|command: &str| {
    if let Some(parts) = belay_plugins::permissions::parse_command(command) {
        assert!(!parts.is_empty());
        assert!(parts.iter().all(|part| !part.words.is_empty()), "{parts:?}");
    }
});
