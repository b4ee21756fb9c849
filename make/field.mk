# Other people's MCP servers and their back ends, each in .tools/field/NAME. The benchmark installs those that it needs.
# The tests run the light ones. Without npm they skip those, except in CI.
TEST_TOOLS += .tools/field/sqlite/.ready $(if $(shell command -v npm),.tools/field/github/.ready)

pypi.atlassian := mcp-atlassian==0.23.1
pypi.chroma := chroma-mcp==0.2.6 pydantic==2.11.10
pypi.duckdb := mcp-server-duckdb==1.1.0 mcp==1.30.0 duckdb==1.5.6
pypi.excel := excel-mcp-server==2.2.2
pypi.freshdesk := freshdesk-mcp==1.2.0 mcp==1.30.0
pypi.grafana := mcp-grafana==2.1.1
pypi.hass := hass-mcp==0.6.1
pypi.iam := awslabs-iam-mcp-server==1.1.2
pypi.joplin := joplin-mcp==0.10.0
pypi.jupyter := jupyter-mcp-server==2.2.4 jupyterlab==4.7.0 jupyter-collaboration==5.0.4 ipykernel==7.4.0 httpx==0.28.1
pypi.memcached := awslabs-memcached-mcp-server==1.1.1
pypi.moto := moto[server]==5.2.5
pypi.mysql := mysql-mcp-server==0.4.4
pypi.odoo := mcp-server-odoo==0.9.0
pypi.radicale := radicale==3.9.0
pypi.redis := redis-mcp-server==0.5.1
pypi.redmine := mcp-redmine==2026.10.15.204909
pypi.serena := serena-agent==1.7.0 jedi-language-server==0.46.0
pypi.siyuan := siyuan-mcp-server==0.31.0
pypi.sqlite := mcp-server-sqlite==2025.4.25 mcp==1.30.0
pypi.tapd := mcp-server-tapd==8.0.83
pypi.word := office-word-mcp-server==1.1.11
npm.airtable := airtable-mcp-server@1.14.0
npm.argocd := argocd-mcp@0.9.0
npm.backlog := backlog.md@1.52.0
npm.bitbucket := @aashari/mcp-server-atlassian-bitbucket@3.1.0
npm.caldav := caldav-mcp@0.10.0
npm.chatwork := @chatwork/mcp-server@0.0.4
npm.commander := @wonderwhy-er/desktop-commander@0.2.52
npm.coolify := @masonator/coolify-mcp@3.5.0
npm.dbhub := @bytebase/dbhub@1.4.0
npm.drawio := drawio-mcp@1.6.0
npm.github := @modelcontextprotocol/server-github@2025.4.8
npm.gitlab := @zereight/mcp-gitlab@2.1.64
npm.gmail := @gongrzhe/server-gmail-autoauth-mcp@1.1.11
npm.karakeep := @karakeep/mcp@0.33.1
npm.kubectl := mcp-server-kubernetes@4.1.7
npm.kubernetes := kubernetes-mcp-server@0.0.67
npm.launchdarkly := @launchdarkly/mcp-server@0.6.2
npm.mongodb := mongodb-mcp-server@3.0.4
npm.notion := @notionhq/notion-mcp-server@2.5.2
npm.nulab := backlog-mcp-server@0.20.4
npm.paperless := @baruchiro/paperless-mcp@2.2.1
npm.sheets := @negokaz/excel-mcp-server@0.12.0
npm.shopify := shopify-mcp@1.0.8
npm.shortcut := @shortcut/mcp@0.25.0
npm.shrimp := mcp-shrimp-task-manager@1.0.21
npm.taskmaster := task-master-ai@0.43.1
npm.trello := @delorenj/mcp-server-trello@1.8.1
npm.vault := @bitbonsai/mcpvault@0.16.0
conda.cluster := kubernetes-server=1.34.3 etcd=3.4.16
conda.kubernetes-client := kubernetes-client=1.34.3
conda.mongod := mongodb=8.0.23
conda.mysqld := mysql-server=9.6.0 mysql-client=9.6.0
conda.node := nodejs=22
conda.python := python=3.13
conda.redis-server := redis-server=8.8.0

# pip takes minutes to resolve some of these.
UV := .tools/uv/bin/uv
$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.13.8

# What needs a newer Python than the project does.
NEWER_PYTHON := .tools/field/tapd/.ready .tools/field/hass/.ready
$(NEWER_PYTHON): private PYTHON = $(realpath .tools/field/python/bin/python)
$(NEWER_PYTHON): | .tools/field/python/.ready

# No package's install script is run: Desktop Commander's would report the install to its makers.
.tools/field/%/.ready: | $(UV)
	$(if $(pypi.$*)$(npm.$*)$(conda.$*),,$(error make/field.mk names no packages for $*))
	$(if $(pypi.$*),$(UV) venv --quiet --clear --python $(shell command -v $(PYTHON)) $(@D))
	$(if $(pypi.$*),$(UV) pip install --quiet --compile-bytecode --python $(@D)/bin/python $(pypi.$*))
	$(if $(npm.$*),npm install --silent --no-audit --no-fund --ignore-scripts --prefix $(@D) $(npm.$*))
	$(if $(conda.$*),micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge $(conda.$*))
	touch $@

# Each flow once with no guard, into .tools/recordings. `make score` then judges them all in seconds.
.PHONY: recordings score
recordings: $(VENV)
	$(BIN)/python -m benchmarks.field.record $(FIELD_ARGS)

score: $(VENV)
	$(BIN)/python -m benchmarks.field.score $(FIELD_ARGS)
