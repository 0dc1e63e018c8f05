"""The AscendC back end, for Huawei Ascend 910B."""
