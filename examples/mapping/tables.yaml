# Made-up energies (pJ) and areas (um^2), in the form that Accelergy writes.
ERT:
  version: 0.4
  tables:
  - name: system.DRAM
    actions: [{name: read, energy: 512}, {name: write, energy: 540}]
  - name: system.Global
    actions: [{name: read, energy: 38}, {name: write, energy: 41}, {name: leak, energy: 0.02}]
  - name: system.Registers[1..192]
    actions: [{name: read, energy: 0.6}, {name: write, energy: 0.7}, {name: leak, energy: 0.0001}]
  - name: system.MAC[1..192]
    actions: [{name: compute, energy: 2.2}]
ART:
  version: 0.4
  tables:
  - {name: system.Global, area: 380000}
  - {name: "system.Registers[1..192]", area: 1600}
  - {name: "system.MAC[1..192]", area: 1200}
