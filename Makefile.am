AM_CPPFLAGS = -include config.h -I$(srcdir) \
	-DMCA_DEFAULTS_DIR='"$(prefix)/lib/mcagent"'
AM_CFLAGS = -std=c11 $(WARN_CFLAGS) $(SANITIZER_CFLAGS) $(DEPS_CFLAGS)
AM_LDFLAGS = -Wl,--as-needed
ARFLAGS = cr
LDADD = libmca.a $(DEPS_LIBS)

# Everything but main(), so that the unit tests link the code that ships.
noinst_LIBRARIES = libmca.a
libmca_a_SOURCES = \
	common/backoff.c common/backoff.h \
	common/buffer.c common/buffer.h \
	common/collections.c common/collections.h \
	common/config/contents.c common/config/contents.h \
	common/config/data-url.c common/config/data-url.h \
	common/config/ignition-disks.c common/config/ignition-disks.h \
	common/config/ignition-entries.c common/config/ignition-entries.h \
	common/config/ignition-part.c common/config/ignition-part.h \
	common/config/ignition-rules.c common/config/ignition-rules.h \
	common/config/ignition-v2.c common/config/ignition-v2.h \
	common/config/ignition.c common/config/ignition.h \
	common/config/kargs.c common/config/kargs.h \
	common/config/kinds.c common/config/kinds.h \
	common/config/machine-config.c common/config/machine-config.h \
	common/config/manifests.c common/config/manifests.h \
	common/config/os-spec.c common/config/os-spec.h \
	common/digest.c common/digest.h \
	common/document/document.c common/document/document.h \
	common/document/json-reader.c common/document/json-reader.h \
	common/document/json.c common/document/json.h \
	common/document/places.c common/document/places.h \
	common/document/quantity.c common/document/quantity.h \
	common/document/schema.c common/document/schema.h \
	common/document/tally.c common/document/tally.h \
	common/document/template.c common/document/template.h \
	common/document/toml.c common/document/toml.h \
	common/document/yaml-reader.c common/document/yaml-reader.h \
	common/document/yaml-writer.c common/document/yaml-writer.h \
	common/error.c common/error.h \
	common/findings.c common/findings.h \
	common/host/accounts.c common/host/accounts.h \
	common/host/ca-bundle.c common/host/ca-bundle.h \
	common/host/elf-file.c common/host/elf-file.h \
	common/host/grub-env.c common/host/grub-env.h \
	common/host/inode.c common/host/inode.h \
	common/host/os-release.c common/host/os-release.h \
	common/host/overlay.c common/host/overlay.h \
	common/host/rpm-requests.c common/host/rpm-requests.h \
	common/host/rpm-status.c common/host/rpm-status.h \
	common/host/tree-search.c common/host/tree-search.h \
	common/host/tree.c common/host/tree.h \
	common/host/unit-file.c common/host/unit-file.h \
	common/host/unit-name.c common/host/unit-name.h \
	common/image/attachments.c common/image/attachments.h \
	common/image/credentials.c common/image/credentials.h \
	common/image/image-ref.c common/image/image-ref.h \
	common/image/oci.c common/image/oci.h \
	common/image/progress.h \
	common/image/proxy.c common/image/proxy.h \
	common/image/registries.c common/image/registries.h \
	common/image/signature.c common/image/signature.h \
	common/image/trust-policy.c common/image/trust-policy.h \
	common/limits.h \
	common/names.c common/names.h \
	common/paths.h \
	common/secrets.c common/secrets.h \
	common/spelling.c common/spelling.h \
	common/text.c common/text.h \
	common/update/change.c common/update/change.h \
	common/update/ledger.c common/update/ledger.h \
	common/update/phase.c common/update/phase.h \
	common/update/steps.c common/update/steps.h \
	common/update/totals.c common/update/totals.h \
	common/update/wait.c common/update/wait.h \
	daemon/child.c daemon/child.h \
	daemon/cli/against.c daemon/cli/against.h \
	daemon/cli/aliases.c daemon/cli/aliases.h \
	daemon/cli/check-handover.c \
	daemon/cli/cli.c daemon/cli/cli.h \
	daemon/cli/control.c \
	daemon/cli/diff.c daemon/cli/diff.h \
	daemon/cli/explain.c \
	daemon/cli/first-boot.c \
	daemon/cli/history.c \
	daemon/cli/meter.c daemon/cli/meter.h \
	daemon/cli/once-from.c daemon/cli/once-from.h \
	daemon/cli/once.c \
	daemon/cli/options.c daemon/cli/options.h \
	daemon/cli/pool.c daemon/cli/pool.h \
	daemon/cli/print.c daemon/cli/print.h \
	daemon/cli/render.c \
	daemon/cli/rollback.c \
	daemon/cli/status-watch.c \
	daemon/cli/status.c daemon/cli/status.h \
	daemon/cli/steps.c \
	daemon/cli/streams.c \
	daemon/cli/style.c daemon/cli/style.h \
	daemon/cli/table.c daemon/cli/table.h \
	daemon/cluster/certificate-sync.c daemon/cluster/certificate-sync.h \
	daemon/cluster/cluster.c daemon/cluster/cluster.h \
	daemon/cluster/config-node-json.c daemon/cluster/config-node-json.h \
	daemon/cluster/config-node.c daemon/cluster/config-node.h \
	daemon/cluster/events.c daemon/cluster/events.h \
	daemon/cluster/node-health.c daemon/cluster/node-health.h \
	daemon/cluster/node-json.c daemon/cluster/node-json.h \
	daemon/cluster/node-watch.c daemon/cluster/node-watch.h \
	daemon/cluster/policy-watch.c daemon/cluster/policy-watch.h \
	daemon/cluster/reporter.c daemon/cluster/reporter.h \
	daemon/cluster/seeder.c daemon/cluster/seeder.h \
	daemon/cluster/target.c daemon/cluster/target.h \
	daemon/engine/actions.c \
	daemon/engine/chronicle.c \
	daemon/engine/commit.c \
	daemon/engine/encoding.c daemon/engine/encoding.h \
	daemon/engine/engine.c daemon/engine/engine.h \
	daemon/engine/gate.c \
	daemon/engine/history.c daemon/engine/history.h \
	daemon/engine/keeping.c \
	daemon/engine/pass.c daemon/engine/pass.h \
	daemon/engine/planning.c daemon/engine/planning.h \
	daemon/engine/prepare.c \
	daemon/engine/preview.c \
	daemon/engine/pulling.c \
	daemon/engine/reboot.c \
	daemon/engine/request.c \
	daemon/engine/revert.c \
	daemon/engine/rollback.c \
	daemon/engine/state-file.c \
	daemon/engine/state.c daemon/engine/state.h \
	daemon/engine/survival.c daemon/engine/survival.h \
	daemon/engine/tags.c daemon/engine/tags.h \
	daemon/engine/takeover.c \
	daemon/engine/update-record.c daemon/engine/update-record.h \
	daemon/engine/verify.c \
	daemon/engine/waiting.c daemon/engine/waiting.h \
	daemon/host/boot.c daemon/host/boot.h \
	daemon/host/bus.c daemon/host/bus.h \
	daemon/host/certificates.c daemon/host/certificates.h \
	daemon/host/disk.c daemon/host/disk.h \
	daemon/host/fd.c daemon/host/fd.h \
	daemon/host/force.c daemon/host/force.h \
	daemon/host/health-network.c \
	daemon/host/health-programs.c \
	daemon/host/health-units.c \
	daemon/host/health.h \
	daemon/host/host.c daemon/host/host.h \
	daemon/host/inhibitors.c daemon/host/inhibitors.h \
	daemon/host/inode-writer.c daemon/host/inode-writer.h \
	daemon/host/install-files.c daemon/host/install-files.h \
	daemon/host/journal.c daemon/host/journal.h \
	daemon/host/labels.c daemon/host/labels.h \
	daemon/host/locate.c daemon/host/locate.h \
	daemon/host/lock-list.c daemon/host/lock-list.h \
	daemon/host/other-daemon.c daemon/host/other-daemon.h \
	daemon/host/program.c daemon/host/program.h \
	daemon/host/shadow.c daemon/host/shadow.h \
	daemon/host/state-dir.c daemon/host/state-dir.h \
	daemon/host/systemd.c daemon/host/systemd.h \
	daemon/host/time-zone.c daemon/host/time-zone.h \
	daemon/host/transaction.c daemon/host/transaction.h \
	daemon/kube/api-forms.c \
	daemon/kube/api.c daemon/kube/api.h \
	daemon/kube/connection.c daemon/kube/connection.h \
	daemon/kube/identity.c daemon/kube/identity.h \
	daemon/kube/kubeconfig.c daemon/kube/kubeconfig.h \
	daemon/kube/mirror.c daemon/kube/mirror.h \
	daemon/kube/replica.c daemon/kube/replica.h \
	daemon/kube/retry.c daemon/kube/retry.h \
	daemon/kube/timestamp.h \
	daemon/kube/transfers.c daemon/kube/transfers.h \
	daemon/log.c daemon/log.h \
	daemon/metrics/exporter.c daemon/metrics/exporter.h \
	daemon/metrics/kubelet-probe.c daemon/metrics/kubelet-probe.h \
	daemon/metrics/listener.c daemon/metrics/listener.h \
	daemon/os/boot-order.c daemon/os/boot-order.h \
	daemon/os/commit-tree.c daemon/os/commit-tree.h \
	daemon/os/compose.c daemon/os/compose.h \
	daemon/os/deployments.c daemon/os/deployments.h \
	daemon/os/idle.c \
	daemon/os/idle.h \
	daemon/os/layer-apply.c \
	daemon/os/layer-format.c daemon/os/layer-format.h \
	daemon/os/layer.c daemon/os/layer.h \
	daemon/os/layout.c daemon/os/layout.h \
	daemon/os/libostree.c daemon/os/libostree.h \
	daemon/os/mtree.c daemon/os/mtree.h \
	daemon/os/native.c daemon/os/native.h \
	daemon/os/origin.c daemon/os/origin.h \
	daemon/os/os.c daemon/os/os.h \
	daemon/os/pull.c daemon/os/pull.h \
	daemon/os/rpm-ostree/auth-file.c daemon/os/rpm-ostree/auth-file.h \
	daemon/os/rpm-ostree/backend.c daemon/os/rpm-ostree/backend.h \
	daemon/os/rpm-ostree/boot-loader.c daemon/os/rpm-ostree/boot-loader.h \
	daemon/os/rpm-ostree/command.c daemon/os/rpm-ostree/command.h \
	daemon/os/rpm-ostree/drop-in.c daemon/os/rpm-ostree/drop-in.h \
	daemon/os/rpm-ostree/layered.c daemon/os/rpm-ostree/layered.h \
	daemon/os/rpm-ostree/links.c daemon/os/rpm-ostree/links.h \
	daemon/os/rpm-ostree/offer.c daemon/os/rpm-ostree/offer.h \
	daemon/os/rpm-ostree/order.c daemon/os/rpm-ostree/order.h \
	daemon/os/rpm-ostree/preview.c daemon/os/rpm-ostree/preview.h \
	daemon/os/rpm-ostree/pull-settings.c daemon/os/rpm-ostree/pull-settings.h \
	daemon/os/rpm-ostree/record.c daemon/os/rpm-ostree/record.h \
	daemon/os/rpm-ostree/repo-file.c daemon/os/rpm-ostree/repo-file.h \
	daemon/os/rpm-ostree/repodata.c daemon/os/rpm-ostree/repodata.h \
	daemon/os/rpm-ostree/sequence.c daemon/os/rpm-ostree/sequence.h \
	daemon/os/rpm-ostree/site.c daemon/os/rpm-ostree/site.h \
	daemon/os/rpm-ostree/stage.c daemon/os/rpm-ostree/stage.h \
	daemon/os/staging-live.c \
	daemon/os/staging-offline.c \
	daemon/os/staging.h \
	daemon/os/store.c daemon/os/store.h \
	daemon/os/sysroot.c daemon/os/sysroot.h \
	daemon/os/tar-stream.c daemon/os/tar-stream.h \
	daemon/pins/pin-watch.c daemon/pins/pin-watch.h \
	daemon/pins/pinner.c daemon/pins/pinner.h \
	daemon/pins/podman.c daemon/pins/podman.h \
	daemon/pins/round.c daemon/pins/round.h \
	daemon/registry/auth.c daemon/registry/auth.h \
	daemon/registry/client.c daemon/registry/client.h \
	daemon/registry/endpoint.c daemon/registry/endpoint.h \
	daemon/registry/http.c daemon/registry/http.h \
	daemon/registry/image-source.h \
	daemon/registry/lookup.c daemon/registry/lookup.h \
	daemon/registry/oci-layout.c daemon/registry/oci-layout.h \
	daemon/registry/remote.c daemon/registry/remote.h \
	daemon/registry/resolve.c daemon/registry/resolve.h \
	daemon/registry/secrets.c daemon/registry/secrets.h \
	daemon/registry/tls.c daemon/registry/tls.h \
	daemon/rollout/cordon.c daemon/rollout/cordon.h \
	daemon/rollout/drain.c daemon/rollout/drain.h \
	daemon/rollout/election.c daemon/rollout/election.h \
	daemon/rollout/evictor.c daemon/rollout/evictor.h \
	daemon/rollout/leader.c daemon/rollout/leader.h \
	daemon/rollout/lease.c daemon/rollout/lease.h \
	daemon/rollout/notes.c daemon/rollout/notes.h \
	daemon/rollout/objects.c daemon/rollout/objects.h \
	daemon/rollout/pod-json.c daemon/rollout/pod-json.h \
	daemon/rollout/pool-status.c daemon/rollout/pool-status.h \
	daemon/rollout/rollout.c daemon/rollout/rollout.h \
	daemon/rollout/roster.c daemon/rollout/roster.h \
	daemon/rollout/round.c daemon/rollout/round.h \
	daemon/rollout/seat.c daemon/rollout/seat.h \
	daemon/service/alarm.c daemon/service/alarm.h \
	daemon/service/announce.c daemon/service/announce.h \
	daemon/service/drift.c daemon/service/drift.h \
	daemon/service/narrator.c daemon/service/narrator.h \
	daemon/service/service.c daemon/service/service.h \
	daemon/service/worker.c daemon/service/worker.h \
	daemon/settings.c daemon/settings.h \
	daemon/source/additions.c daemon/source/additions.h \
	daemon/source/checkout.c daemon/source/checkout.h \
	daemon/source/cluster-objects.c daemon/source/cluster-objects.h \
	daemon/source/controller.c daemon/source/controller.h \
	daemon/source/discovery.c daemon/source/discovery.h \
	daemon/source/first-boot.c daemon/source/first-boot.h \
	daemon/source/image-cache.c daemon/source/image-cache.h \
	daemon/source/image-file.c daemon/source/image-file.h \
	daemon/source/manifest-files.c daemon/source/manifest-files.h \
	daemon/source/policy.c daemon/source/policy.h \
	daemon/source/rendering.c daemon/source/rendering.h \
	daemon/source/scan.c daemon/source/scan.h \
	daemon/source/skew.c daemon/source/skew.h \
	daemon/source/source.c daemon/source/source.h \
	daemon/source/steady.c daemon/source/steady.h \
	daemon/source/stream-offer.c daemon/source/stream-offer.h \
	daemon/source/streams.c daemon/source/streams.h \
	daemon/source/watch.c daemon/source/watch.h \
	policy/disruption/default-rules.c policy/disruption/default-rules.h \
	policy/disruption/disruption.c policy/disruption/disruption.h \
	policy/disruption/node-policy.c policy/disruption/node-policy.h \
	policy/disruption/registries-change.c policy/disruption/registries-change.h \
	policy/disruption/rule-reader.c policy/disruption/rule-reader.h \
	policy/disruption/windows.c policy/disruption/windows.h \
	policy/node/certificates.c policy/node/certificates.h \
	policy/node/eviction.c policy/node/eviction.h \
	policy/node/handover.c policy/node/handover.h \
	policy/node/node-protocol.c policy/node/node-protocol.h \
	policy/node/pinned-images.c policy/node/pinned-images.h \
	policy/os/bootable.c policy/os/bootable.h \
	policy/os/extension-trees.c policy/os/extension-trees.h \
	policy/os/image-trust.c policy/os/image-trust.h \
	policy/os/live-image.c policy/os/live-image.h \
	policy/os/next-tree.c policy/os/next-tree.h \
	policy/os/nic-names.c policy/os/nic-names.h \
	policy/plan/adopt.c \
	policy/plan/compare.c \
	policy/plan/config-diff.c policy/plan/config-diff.h \
	policy/plan/draft.c policy/plan/draft.h \
	policy/plan/enablement.c policy/plan/enablement.h \
	policy/plan/installed.c policy/plan/installed.h \
	policy/plan/irreconcilable.c policy/plan/irreconcilable.h \
	policy/plan/kubeconfigs.c \
	policy/plan/live.c \
	policy/plan/originals.c \
	policy/plan/os.c \
	policy/plan/plan.c policy/plan/plan.h \
	policy/plan/preflight.c \
	policy/plan/reserved.c policy/plan/reserved.h \
	policy/plan/snapshot.c policy/plan/snapshot.h \
	policy/plan/stand-in.c policy/plan/stand-in.h \
	policy/plan/storage.c \
	policy/plan/synced.c \
	policy/plan/units.c \
	policy/plan/users.c \
	policy/render/baked.c policy/render/baked.h \
	policy/render/build-context.c policy/render/build-context.h \
	policy/render/catalog.c policy/render/catalog.h \
	policy/render/explain.c policy/render/explain.h \
	policy/render/gates.c policy/render/gates.h \
	policy/render/generation.c policy/render/generation.h \
	policy/render/generators.c policy/render/generators.h \
	policy/render/images/images.c policy/render/images/images.h \
	policy/render/images/mirrors.c policy/render/images/mirrors.h \
	policy/render/images/policy-json.c policy/render/images/policy-json.h \
	policy/render/images/registries-conf.c policy/render/images/registries-conf.h \
	policy/render/images/registries-d.c policy/render/images/registries-d.h \
	policy/render/images/requirement.c policy/render/images/requirement.h \
	policy/render/images/rules.c policy/render/images/rules.h \
	policy/render/images/scope.c policy/render/images/scope.h \
	policy/render/images/supplied.c policy/render/images/supplied.h \
	policy/render/imagined-host.c policy/render/imagined-host.h \
	policy/render/inspector.h \
	policy/render/kubelet-config.c policy/render/kubelet-config.h \
	policy/render/kubelet-fields.c policy/render/kubelet-fields.h \
	policy/render/kubelet.c policy/render/kubelet.h \
	policy/render/layering.c policy/render/layering.h \
	policy/render/merge.c policy/render/merge.h \
	policy/render/pool.c policy/render/pool.h \
	policy/render/provision.c policy/render/provision.h \
	policy/render/release.c policy/render/release.h \
	policy/render/render.c policy/render/render.h \
	policy/render/runc.c policy/render/runc.h \
	policy/render/runtime.c policy/render/runtime.h \
	policy/render/selector.c policy/render/selector.h \
	policy/render/streams.c policy/render/streams.h \
	policy/render/tls-profile.c policy/render/tls-profile.h \
	policy/report/conditions.c policy/report/conditions.h \
	policy/report/meters.c policy/report/meters.h \
	policy/report/side-work.c policy/report/side-work.h \
	policy/report/standing.c policy/report/standing.h \
	policy/report/story.c policy/report/story.h \
	policy/rollout/fleet.c policy/rollout/fleet.h \
	policy/rollout/turn.c policy/rollout/turn.h \
	policy/rpm/calls.c policy/rpm/calls.h \
	policy/rpm/failures.c policy/rpm/failures.h \
	policy/rpm/layers.c policy/rpm/layers.h \
	policy/rpm/release.c policy/rpm/release.h \
	policy/rpm/supply.c policy/rpm/supply.h \
	policy/rpm/table.c policy/rpm/table.h \
	policy/startup/agent-start.c policy/startup/agent-start.h \
	policy/startup/health.c policy/startup/health.h \
	policy/startup/library-search.c policy/startup/library-search.h \
	policy/startup/loader.c policy/startup/loader.h \
	policy/startup/unit-programs.c policy/startup/unit-programs.h \
	policy/startup/unit-search.c policy/startup/unit-search.h

check_PROGRAMS = \
	tests/unit/drain-node \
	tests/unit/print-mirrors \
	tests/unit/print-rpm-status \
	tests/unit/print-status-patch \
	tests/unit/would-start \
	$(TESTS)

TESTS = \
	tests/unit/test-agent-start \
	tests/unit/test-backoff \
	tests/unit/test-contents \
	tests/unit/test-document \
	tests/unit/test-elf-file \
	tests/unit/test-eviction \
	tests/unit/test-fuzz-seeds \
	tests/unit/test-health \
	tests/unit/test-image-ref \
	tests/unit/test-image-trust \
	tests/unit/test-kargs \
	tests/unit/test-node-policy \
	tests/unit/test-node-protocol \
	tests/unit/test-oci \
	tests/unit/test-os-release \
	tests/unit/test-plan \
	tests/unit/test-pool \
	tests/unit/test-pull \
	tests/unit/test-registries \
	tests/unit/test-registry-settings \
	tests/unit/test-reports \
	tests/unit/test-rollout \
	tests/unit/test-rpm \
	tests/unit/test-toml \
	tests/unit/test-windows
TESTS_ENVIRONMENT = G_TEST_SRCDIR=$(abs_srcdir)/tests/unit G_TEST_BUILDDIR=$(abs_builddir)/tests/unit

# For ./run, which has pytest run them case by case.
.PHONY: test-programs
test-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

# The table of packages and the script of a layered build are compiled in, so that they need no installing.
dist_noinst_DATA = policy/render/extend.sh policy/rpm/packages.conf
nodist_libmca_a_SOURCES = policy/render/extend-script.c policy/rpm/default-table.c
MOSTLYCLEANFILES = $(nodist_libmca_a_SOURCES)
policy/render/extend-script.c: policy/render/extend.sh
	$(AM_V_GEN)$(MKDIR_P) policy/render && { \
		echo 'const char mca_extend_script[] ='; \
		$(SED) -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/' $(srcdir)/policy/render/extend.sh; \
		echo ';'; \
	} >$@
policy/rpm/default-table.c: policy/rpm/packages.conf
	$(AM_V_GEN)$(MKDIR_P) policy/rpm && { \
		echo 'const char mca_rpm_default_table[] ='; \
		$(SED) -e '/^#/d' -e 's/.*/"&\\n"/' $(srcdir)/policy/rpm/packages.conf; \
		echo ';'; \
	} >$@

fuzz_sources = \
	tests/fuzz/configs.c \
	tests/fuzz/entry.c \
	tests/fuzz/host.c \
	tests/fuzz/images.c \
	tests/fuzz/stage.c tests/fuzz/stage.h \
	tests/fuzz/targets.c tests/fuzz/targets.h

tests_unit_test_fuzz_seeds_SOURCES = tests/unit/test-fuzz-seeds.c $(fuzz_sources)

# Only build-aux/fuzz makes this, with clang.
EXTRA_PROGRAMS = fuzzer
fuzzer_SOURCES = $(fuzz_sources)
fuzzer_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer

bin_PROGRAMS = mcagent
mcagent_SOURCES = daemon/main.c

nodist_systemdsystemunit_DATA = \
	units/mcagent-commit.service \
	units/mcagent-deadline.service \
	units/mcagent-firstboot.service \
	units/mcagent-repair.service \
	units/mcagent.service
dist_systemdsystemunit_DATA = units/mcagent-deadline.timer
presetdir = $(systemdsystemunitdir)-preset
dist_preset_DATA = units/80-mcagent.preset
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completions/mcagent
catalogdir = $(prefix)/lib/systemd/catalog
dist_catalog_DATA = units/mcagent.catalog
defaultsdir = $(prefix)/lib/mcagent
dist_defaults_DATA = units/mcagent.conf units/grub-fallback.cfg

SUFFIXES = .service.in .service
.service.in.service:
	$(AM_V_GEN)$(MKDIR_P) units && $(SED) 's|@bindir[@]|$(bindir)|g' $< >$@

# The tarball has the pages, so that only a checkout needs lowdown.
dist_man_MANS = mcagent.8 mcagent.conf.5
MAINTAINERCLEANFILES = $(dist_man_MANS)
$(dist_man_MANS): docs/usage.md build-aux/make-man-page
	$(AM_V_GEN)$(srcdir)/build-aux/make-man-page $(@F) $(VERSION) <$(srcdir)/docs/usage.md >$@.new && mv $@.new $@

# Installed as they lie here, so that the links between them hold.
manual = README.md docs examples policy/cluster
install-data-local:
	(cd $(srcdir) && find $(manual) -type f ! -name '*~') | while read -r file; do \
		if test -x "$(srcdir)/$$file"; then mode=755; else mode=644; fi; \
		$(INSTALL) -D -m $$mode "$(srcdir)/$$file" "$(DESTDIR)$(docdir)/$$file" || exit; \
	done
uninstall-local:
	for name in $(manual); do rm -rf "$(DESTDIR)$(docdir)/$$name"; done

EXTRA_DIST = $(nodist_systemdsystemunit_DATA:=.in) $(manual) tests/fuzz/seeds \
	build-aux/build-packages build-aux/debian build-aux/make-man-page build-aux/make-package
dist-hook: mcagent.spec
	cp mcagent.spec $(distdir)
CLEANFILES = $(nodist_systemdsystemunit_DATA)
