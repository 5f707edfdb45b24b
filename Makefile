BIN := .venv/bin

.PHONY: install demo test

# A .venv from another Python is rebuilt, however recent its stamp is.
ifneq ($(shell scripts/create-venv.sh --check && echo usable),usable)
.PHONY: .venv/installed
endif

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@scripts/create-venv.sh
	$(BIN)/pip install --quiet --prefer-binary --constraint constraints.txt --editable '.[dev]'
	touch $@

# Always on the phantoms, whatever DENTSEG_DATA says.
demo: install
	$(BIN)/dentseg train experiment=demo data.root=null runs=runs/demo
	$(BIN)/dentseg evaluate runs=runs/demo
	$(BIN)/dentseg train experiment=demo-numbering data.root=null runs=runs/demo-numbering
	$(BIN)/dentseg evaluate runs=runs/demo-numbering
	model=$$(ls -dt runs/demo-numbering/*/instance-* | head -1); rm -rf runs/demo-numbering/predicted; \
	$(BIN)/dentseg predict model=$$model input=$$model/../previews/phantom-002.jpg output=runs/demo-numbering/predicted
	@echo "Dental chart: $(CURDIR)/runs/demo-numbering/predicted/charts/phantom-002.png"

# mypy uses one core, so it runs beside pytest.
test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy & mypy_pid=$$!; \
	$(BIN)/pytest --numprocesses 2 --dist worksteal; pytest_status=$$?; \
	wait $$mypy_pid && exit $$pytest_status
