//! Proxies and certificates, with servers on loopback ports.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use super::*;
use crate::support::{Running, wait_for};

#[test]
fn a_proxy_is_used_but_not_for_a_server_on_this_machine() {
    let (proxy, local) = (
        Model::script([Reply::text("Far.")]),
        Model::script([Reply::text("Near.")]),
    );
    let address = proxy.url().replace("/v1", "");
    let world = World::new()
        .with_model(&local)
        .with_env("HTTP_PROXY", &address)
        .with_env("ALL_PROXY", &address);
    assert_eq!(world.run(&["run", "Go."]).ok(), "Near.\n");
    let world = world.with_env("BELAY_BASE_URL", "http://model.invalid/v1");
    assert_eq!(world.run(&["run", "Go."]).ok(), "Far.\n");
    assert_eq!(
        proxy.request(1).path,
        "http://model.invalid/v1/chat/completions"
    );
}

#[test]
fn tls_goes_through_a_tunnel_that_never_sees_the_key() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let world = World::new()
        .with_env(
            "HTTPS_PROXY",
            format!("http://{}", proxy.local_addr().unwrap()),
        )
        .with_env("BELAY_BASE_URL", "https://model.invalid/v1")
        .with_env("BELAY_MODEL", "x")
        .with_env("BELAY_API_KEY", "the-key");
    let run = world.spawn(&["run", "--set", "retry.times=0", "Go."]);
    proxy.set_nonblocking(true).unwrap();
    let (mut stream, _) = wait_for("the tunnel", || proxy.accept().ok());
    stream.set_nonblocking(false).unwrap();
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let head: String = lines.take_while(|line| !line.is_empty()).collect();
    assert!(
        head.starts_with("CONNECT model.invalid:443") && !head.contains("the-key"),
        "{head}"
    );
    stream.write_all(b"HTTP/1.1 403 No\r\n\r\n").unwrap();
    assert!(
        run.wait()
            .fails(1)
            .contains("cannot reach https://model.invalid")
    );
}

#[test]
fn a_private_authority_is_trusted_only_when_it_is_named() {
    let world = World::new();
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth";
    let openssl = |args: &str| Running::start(world.program("openssl").args(args.split(' ')));
    openssl(&format!(
        "req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem"
    ))
    .wait()
    .ok();
    openssl(&format!("req -x509 {key} -subj /CN=leaf {leaf} -CA ca.pem -CAkey ca.key -keyout key.pem -out leaf.pem")).wait().ok();
    // It answers any GET, which is what `doctor --online` sends.
    let server = openssl("s_server -www -accept 127.0.0.1:0 -cert leaf.pem -key key.pem");
    let address = wait_for("the port", || {
        Some(
            server
                .stdout()
                .split_once("ACCEPT ")?
                .1
                .split_once('\n')?
                .0
                .to_owned(),
        )
    });
    let authority = world.path("ca.pem");
    world.write(
        world.belay_home.join("saved.pem"),
        format!("\u{feff}{}", world.read(&authority).replace('\n', "\r\n")),
    );
    let world = world
        .with_env("BELAY_BASE_URL", format!("https://{address}/v1"))
        .with_env("BELAY_MODEL", "x");
    let report =
        |world: &World, args: &[&str]| world.run(&[&["doctor", "--online"], args].concat()).stdout;

    assert!(
        world
            .run(&["run", "Go."])
            .fails(1)
            .contains("model.ca_file")
    );
    assert!(report(&world, &["--set", "model.ca_file=saved.pem"]).contains("it answers"));
    assert!(report(&world, &["--set", "model.ca_file=lost.pem"]).contains("lost.pem"));
    if cfg!(target_os = "linux") {
        assert!(report(&world.with_env("SSL_CERT_FILE", authority), &[]).contains("it answers"));
    }
}
