//! The order in which plugins mount: providers, then their wrappers, then their users.

use crate::{Error, Result, Spec};

/// The plugins that `spec` must mount after.
pub(crate) fn providers<'a>(spec: &'a Spec, all: &'a [Spec]) -> impl Iterator<Item = &'a Spec> {
    all.iter().filter(move |other| {
        let mut shared = spec
            .needs
            .iter()
            .filter(|seam| other.provides.contains(seam));
        let inside = (other.wraps, spec.id) > (spec.wraps, other.id);
        shared.any(|seam| !(wraps(spec, seam) && wraps(other, seam)) || inside)
    })
}

fn wraps(spec: &Spec, seam: &str) -> bool {
    spec.provides.contains(&seam) && spec.needs.contains(&seam)
}

/// `inherited` are the services of outer scopes.
pub(crate) fn sorted(specs: &[Spec], inherited: &[&str]) -> Result<Vec<Spec>> {
    for spec in specs {
        for &service in spec.needs.iter().chain(spec.provides) {
            let mut sources = specs
                .iter()
                .filter(|s| s.provides.contains(&service) && !wraps(s, service));
            match (sources.next(), sources.next()) {
                (Some(a), Some(b)) => {
                    return Err(Error::Duplicate(a.id.into(), b.id.into(), service));
                }
                (None, _) if !inherited.contains(&service) => {
                    return Err(Error::Unmet {
                        plugin: spec.id.into(),
                        service,
                    });
                }
                _ => {}
            }
        }
    }
    let mut done = Vec::new();
    for spec in specs {
        visit(spec, specs, &mut Vec::new(), &mut done)?;
    }
    Ok(done)
}

fn visit(spec: &Spec, all: &[Spec], path: &mut Vec<&str>, done: &mut Vec<Spec>) -> Result<()> {
    if done.iter().any(|other| other.id == spec.id) {
        return Ok(());
    }
    if let Some(start) = path.iter().position(|id| *id == spec.id) {
        let cycle = path[start..].iter().chain([&spec.id]);
        return Err(Error::Cycle(cycle.map(|id| id.to_string()).collect()));
    }
    path.push(spec.id);
    for provider in providers(spec, all) {
        visit(provider, all, path, done)?;
    }
    path.pop();
    done.push(spec.clone());
    Ok(())
}
