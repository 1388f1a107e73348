import { expect } from 'chai';
import { isOlder } from '../../../operator/api/versions.ts';

describe('a version', () => {
  for (const [version, than, older] of [
    ['v1.9.12', '1.28', true],
    ['1.28.0-eks-1', '1.28', false],
    ['6.0.19', '6.1', true],
    ['6.12.48+deb13', '6.2', false],
    ['10.0', '9.9', false],
    ['unknown', '2.6', false],
  ])
    it(`${version} is ${older ? '' : 'not '}older than ${than}`, () => expect(isOlder(version, than)).to.equal(older));
});
