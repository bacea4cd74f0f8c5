# What scripts/quickstart.sh --conda and scripts/test.sh --conda build with. Without the lower
# bounds, the solver spends minutes on old releases.
name: shardgrad
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools
  - cxx-compiler >=1.10
  - cmake >=4
  - ninja
  - ccache >=4.11
  # Libraries
  - openmpi >=5
  - eigen
  - tbb-devel >=2022
  - hdf5 >=1.14 nompi*
  - libhwy
  - fmt >=11
  - tomlplusplus
  - zlib >=1.3
  - zstd >=1.5.7
  - libiconv
  - cli11
  - nlohmann_json
  - xxhash
  - fast_float
  - libboost-headers >=1.88
  - simdjson >=4
  - libparquet >=21
  # Python
  - python 3.13.*
  - pybind11 >=3
  - pip
  - numpy >=2.2
  - pandas >=2.3
  - pyarrow >=21
  - scikit-learn >=1.7
  - h5py >=3.14
  - matplotlib-base >=3.10
  - tqdm
  # Tests
  - git >=2.49
  - gtest >=1.16
  - gmock >=1.16
  - rapidcheck
  - benchmark
  - polars >=1.34
  - python-duckdb >=1.3
