//! What every HTTP client of the tool has in common.

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The settings of a client that names this tool and trusts the system's certificates.
pub fn client() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .build();
    ureq::Agent::config_builder()
        .user_agent(concat!("fer-audit/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls)
}
